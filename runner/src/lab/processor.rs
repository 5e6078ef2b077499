//! Whether a lab's processor is the workstation's, through nested KVM, or an emulated one.

use std::{fmt, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{LabClock, Shape};
use crate::error::{Problem, usage};
use crate::remote::Clock;

/// What a lab runs on, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Processor {
    pub clock: Clock,
    /// There is none if `--clock` left no choice.
    #[serde(default)]
    pub reason: Option<String>,
}

/// What the choice depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workstation {
    kvm: Kvm,
    phys_bits: u8,
    is_virtual: bool,
    pub is_emulated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kvm {
    NoProcessorSupport,
    NotNested,
    NoAccess,
    Nested,
}

impl Processor {
    pub fn choose(shape: &Shape, workstation: Workstation) -> Result<Self> {
        let plain = |clock| Self {
            clock,
            reason: None,
        };
        Ok(match (shape.clock, workstation.obstacle(shape)) {
            (LabClock::Counted, _) => plain(Clock::Counted),
            (LabClock::Emulated, _) => plain(Clock::Emulated),
            (LabClock::Nested, None) => plain(Clock::Nested),
            (LabClock::Nested, Some(problem)) => {
                return Err(usage(format_args!("--clock nested cannot work: {problem}")));
            }
            (LabClock::Real, Some(problem)) => Self::emulated_because(problem),
            (LabClock::Real, None) if workstation.is_emulated => Self::nested_because(
                "this machine is itself emulated, and an emulator on it would be too slow",
            ),
            // Guests would be three hypervisors deep, and each level multiplies the cost of an exit.
            (LabClock::Real, None) if workstation.is_virtual => Self::emulated_because(
                "this machine is itself virtual; --clock nested uses its KVM anyway",
            ),
            (LabClock::Real, None) => {
                Self::nested_because("this machine has it, with enough address bits")
            }
        })
    }

    fn nested_because(reason: &str) -> Self {
        Self {
            clock: Clock::Nested,
            reason: Some(reason.into()),
        }
    }

    pub fn emulated_because(reason: impl ToString) -> Self {
        Self {
            clock: Clock::Emulated,
            reason: Some(reason.to_string()),
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.clock {
            Clock::Nested | Clock::Hardware => "on nested KVM",
            Clock::Emulated | Clock::Counted => "emulated",
        })?;
        (self.reason.iter()).try_for_each(|reason| write!(f, ", because {reason}"))
    }
}

impl Workstation {
    pub fn probe() -> Self {
        let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
        Self::described_by(&read("/proc/cpuinfo"), |module| {
            let mut device = fs::File::options();
            if !read(&format!("/sys/module/{module}/parameters/nested")).starts_with(['Y', '1']) {
                Kvm::NotNested
            } else if device.read(true).write(true).open("/dev/kvm").is_err() {
                Kvm::NoAccess
            } else {
                Kvm::Nested
            }
        })
    }

    /// `/dev/kvm` alone proves nothing: some virtual machines have the device but not the processor.
    fn described_by(cpuinfo: &str, state_of: impl FnOnce(&str) -> Kvm) -> Self {
        let field = |name| {
            let mut lines = cpuinfo.lines();
            let line = lines.find_map(|line| line.strip_prefix(name)?.split_once(':'));
            line.map_or("", |(_, value)| value).split_whitespace()
        };
        let has_flag = |wanted| field("flags").any(|flag| flag == wanted);
        let vendors = [("vmx", "kvm_intel"), ("svm", "kvm_amd")];
        let vendor = vendors.into_iter().find(|(flag, _)| has_flag(*flag));
        let phys_bits = field("address sizes").find_map(|word| word.parse().ok());
        Self {
            kvm: vendor.map_or(Kvm::NoProcessorSupport, |(_, module)| state_of(module)),
            // Every x86-64 processor has that many.
            phys_bits: phys_bits.unwrap_or(36),
            is_virtual: has_flag("hypervisor"),
            is_emulated: field("model name").any(|word| word == "TCG"),
        }
    }

    /// Why KVM cannot give a lab this shape.
    fn obstacle(self, shape: &Shape) -> Option<Problem> {
        let bits = self.phys_bits;
        Some(match self.kvm {
            Kvm::NoProcessorSupport => Problem::new(
                "this machine's processor offers no virtualization",
                "nested KVM needs VT-x or SVM",
            ),
            Kvm::NotNested => Problem::new(
                "this machine has no nested KVM",
                "for that, load kvm_intel or kvm_amd with nested=1",
            ),
            Kvm::NoAccess => Problem::new(
                "you cannot open /dev/kvm",
                "for nested KVM, join the group kvm",
            ),
            Kvm::Nested if bits < shape.phys_bits => Problem::new(
                format!("this machine has only {bits} address bits"),
                format!("nested KVM needs --phys_bits {bits}, which suits smaller guests"),
            ),
            Kvm::Nested => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(flags: &str, bits: u8, kvm: Kvm) -> Workstation {
        let cpuinfo = format!(
            "processor\t: 0\nflags\t\t: fpu {flags} lm\nvmx flags\t: ept\n\
             address sizes\t: {bits} bits physical, 48 bits virtual\n"
        );
        Workstation::described_by(&cpuinfo, |_| kvm)
    }

    fn choice(clock: LabClock, phys_bits: u8, workstation: Workstation) -> String {
        let shape = Shape {
            clock,
            phys_bits,
            ..Shape::default()
        };
        match Processor::choose(&shape, workstation) {
            Ok(processor) => format!("{:?}: {processor}", processor.clock),
            Err(error) => format!("Refused: {error}"),
        }
    }

    #[test]
    fn a_lab_gets_what_will_work_and_is_told_why() {
        use LabClock::{Counted, Emulated, Nested, Real};

        let server = machine("svm", 46, Kvm::Nested);
        let laptop = machine("vmx", 39, Kvm::Nested);
        let cloud = machine("vmx hypervisor", 46, Kvm::Nested);
        let lab = machine(
            "svm hypervisor\nmodel name\t: QEMU TCG CPU",
            46,
            Kvm::Nested,
        );
        let only_the_device = machine("svm_lock", 46, Kvm::Nested);
        let not_nested = machine("vmx", 46, Kvm::NotNested);
        let no_access = machine("vmx", 46, Kvm::NoAccess);
        for (clock, bits, workstation, kind, words) in [
            (Real, 46, server, "Nested", "on nested KVM, because"),
            (Real, 47, server, "Emulated", "--phys_bits 46"),
            (Real, 46, laptop, "Emulated", "only 39 address bits"),
            (Real, 39, laptop, "Nested", "enough address bits"),
            (Real, 46, cloud, "Emulated", "itself virtual"),
            (Real, 36, cloud, "Emulated", "--clock nested"),
            (Real, 46, lab, "Nested", "itself emulated"),
            (Real, 46, only_the_device, "Emulated", "no virtualization"),
            (Real, 46, not_nested, "Emulated", "nested=1"),
            (Real, 46, no_access, "Emulated", "/dev/kvm"),
            (Nested, 46, cloud, "Nested", "on nested KVM"),
            (Nested, 46, laptop, "Refused", "--phys_bits 39"),
            (Nested, 46, no_access, "Refused", "/dev/kvm"),
            (Emulated, 46, server, "Emulated", "emulated"),
            (Counted, 46, server, "Counted", "emulated"),
        ] {
            let choice = choice(clock, bits, workstation);
            assert!(
                choice.starts_with(kind) && choice.contains(words),
                "--clock {clock} --phys_bits {bits} on {workstation:?}: {choice}"
            );
        }
    }
}
