//! The facts about a host that decide how, and whether, a job can run on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use formats::paths::{HOST_BUILD, RED_HAT_QEMU};
use formats::summary::Clock;

use super::knobs::Knob;
use super::procfs::{self, Stats};
use crate::{clock, store};

const TCG_QUIRKS: &str = "/sys/module/kvm_amd/parameters/tcg_quirks";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Intel,
}

impl Vendor {
    /// The switch for EPT or NPT.
    pub fn nested_paging(self) -> Knob {
        let parameter = match self {
            Vendor::Amd => "npt",
            Vendor::Intel => "ept",
        };
        Knob::Module {
            name: self.module().into(),
            parameter: parameter.into(),
        }
    }

    fn has_guests(self) -> bool {
        let users = fs::read_to_string(format!("/sys/module/{}/refcnt", self.module()));
        !users.is_ok_and(|users| users.trim() == "0")
    }

    fn module(self) -> &'static str {
        match self {
            Vendor::Amd => "kvm_amd",
            Vendor::Intel => "kvm_intel",
        }
    }
}

/// What a probe does if KVM is not loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kvm {
    Load,
    AsFound,
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub kernel: String,
    pub qemu: &'static str,
    pub patched: bool,
    /// Whether setup has left a kernel for it to build.
    pub can_build: bool,
    pub processors: u32,
    pub vendor: Vendor,
    /// As in `AuthenticAMD family 25 model 1`.
    pub processor_model: String,
    pub phys_bits: u32,
    pub five_level_paging: bool,
    pub nested_paging: bool,
    /// Guests can use XSAVE, and so AVX. Under QEMU's emulator that takes the patched KVM.
    pub xsave: bool,
    /// A lab hides it where its emulator gets it wrong.
    pub cmpxchg16b: bool,
    pub clock: Clock,
    pub tsc_khz: u64,
    pub total_bytes: u64,
    pub available_bytes: u64,
    /// The same for each node that has memory.
    pub node_available_bytes: BTreeMap<usize, u64>,
    pub free_swap_bytes: u64,
    pub strict_overcommit: bool,
    pub zswap: bool,
    pub ksm: bool,
    /// The frequency governors that can be set to `performance`.
    pub governors: Vec<PathBuf>,
}

impl Facts {
    /// It also takes this process off any processor that runs must avoid, and counts the rest.
    pub fn probe(kvm: Kvm) -> Result<Facts> {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let field = |name| {
            let value = cpuinfo
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_once(':'));
            value.map_or("", |(_, value)| value).split_whitespace()
        };
        let word = |name| field(name).next().unwrap_or_default();
        let has_flag = |wanted| field("flags").any(|flag| flag == wanted);
        let vendor = match (has_flag("svm"), has_flag("vmx")) {
            (true, _) => Vendor::Amd,
            (_, true) => Vendor::Intel,
            _ => bail!("the host has no virtualization; enable it in the firmware, or use `lab`"),
        };
        if !vendor.nested_paging().path().exists() {
            ensure!(kvm == Kvm::Load, "{} is not loaded", vendor.module());
            super::run("modprobe", &[vendor.module()])?;
        }
        let tsc_khz = guest_tsc_khz().context("cannot ask /dev/kvm for the TSC's rate")?;
        let clock = clock(hypervisor(), tsc_khz);
        if clock == Clock::Emulated {
            super::processors::avoid_first()?;
        }
        let meminfo = Stats::meminfo()?;
        Ok(Facts {
            kernel: rustix::system::uname().release().to_string_lossy().into(),
            qemu: if Path::new(RED_HAT_QEMU).exists() {
                RED_HAT_QEMU
            } else {
                "qemu-system-x86_64"
            },
            patched: store::is_current() && Path::new(clock::DEVICE).exists(),
            can_build: Path::new(HOST_BUILD).exists(),
            processors: rustix::thread::sched_getaffinity(None)?.count(),
            vendor,
            processor_model: format!(
                "{} family {} model {}",
                word("vendor_id"),
                word("cpu family"),
                word("model")
            ),
            phys_bits: field("address sizes")
                .next()
                .context("no address width")?
                .parse()?,
            five_level_paging: has_flag("la57"),
            nested_paging: vendor.nested_paging().read()? == "Y",
            xsave: !clock.is_emulated()
                || fs::read_to_string(TCG_QUIRKS).is_ok_and(|on| on == "Y\n"),
            cmpxchg16b: has_flag("cx16"),
            clock,
            tsc_khz,
            total_bytes: meminfo.or_zero("MemTotal"),
            available_bytes: meminfo.or_zero("MemAvailable") + procfs::per_cpu_free_bytes()?,
            node_available_bytes: super::nodes::available_bytes(),
            free_swap_bytes: meminfo.or_zero("SwapFree"),
            strict_overcommit: fs::read_to_string("/proc/sys/vm/overcommit_memory")?.trim() == "2",
            zswap: Path::new("/sys/module/zswap/parameters").exists(),
            ksm: super::ksm::is_usable(vendor.has_guests()),
            governors: governors(),
        })
    }
}

/// The rate that KVM gives a new vCPU.
fn guest_tsc_khz() -> Result<u64> {
    let vcpu = kvm_ioctls::Kvm::new()?.create_vm()?.create_vcpu(0)?;
    Ok(vcpu.get_tsc_khz()?.into())
}

/// The signature of the hypervisor that this host runs under, if it runs under one.
fn hypervisor() -> Option<Vec<u8>> {
    const FEATURES_LEAF: u32 = 1;
    const HYPERVISOR_BIT: u32 = 1 << 31;
    const HYPERVISOR_LEAF: u32 = 0x4000_0000;

    #[allow(unused_unsafe, reason = "safe only from Rust 1.94")]
    // SAFETY: every x86-64 processor has `cpuid`.
    let cpuid = |leaf| unsafe { std::arch::x86_64::__cpuid(leaf) };
    let leaf = cpuid(HYPERVISOR_LEAF);
    let signature = [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes);
    (cpuid(FEATURES_LEAF).ecx & HYPERVISOR_BIT != 0).then(|| signature.concat())
}

fn clock(hypervisor: Option<Vec<u8>>, tsc_khz: u64) -> Clock {
    /// QEMU counts one instruction as a nanosecond.
    const COUNTED_KHZ: u64 = 1_000_000;

    let is_counted = tsc_khz.abs_diff(COUNTED_KHZ) < COUNTED_KHZ / 100;
    match hypervisor.as_deref() {
        None => Clock::Hardware,
        Some(b"TCGTCGTCGTCG") if is_counted => Clock::Counted,
        Some(b"TCGTCGTCGTCG") => Clock::Emulated,
        Some(_) => Clock::Nested,
    }
}

fn governors() -> Vec<PathBuf> {
    let policies = fs::read_dir("/sys/devices/system/cpu/cpufreq")
        .into_iter()
        .flatten()
        .flatten();
    let offers_performance = |policy: &PathBuf| {
        let offered = fs::read_to_string(policy.join("scaling_available_governors"));
        offered.is_ok_and(|offered| offered.contains("performance"))
    };
    let policies = policies
        .map(|policy| policy.path())
        .filter(offers_performance);
    policies
        .map(|policy| policy.join("scaling_governor"))
        .collect()
}

#[cfg(test)]
impl Facts {
    /// A patched AMD host with this much memory and no swap.
    pub fn example(gib: u64) -> Facts {
        Facts {
            kernel: "6.12".into(),
            qemu: "qemu-system-x86_64",
            patched: true,
            can_build: true,
            processors: 4,
            vendor: Vendor::Amd,
            processor_model: "AuthenticAMD family 25 model 1".into(),
            phys_bits: 46,
            five_level_paging: false,
            nested_paging: true,
            xsave: true,
            cmpxchg16b: true,
            clock: Clock::Hardware,
            tsc_khz: 2_000_000,
            total_bytes: (gib << 30) / 100 * 97,
            available_bytes: (gib << 30) / 100 * 90,
            node_available_bytes: [(0, gib << 29), (1, gib << 28)].into(),
            free_swap_bytes: 0,
            strict_overcommit: false,
            zswap: true,
            ksm: true,
            governors: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_under_any_hypervisor_is_not_hardware() {
        let under = |name: &str| clock(Some(name.into()), 2_000_000);
        assert_eq!(clock(None, 2_000_000), Clock::Hardware);
        assert_eq!(under("KVMKVMKVM\0\0\0"), Clock::Nested);
        assert_eq!(under("Microsoft Hv"), Clock::Nested);
        assert_eq!(under("TCGTCGTCGTCG"), Clock::Emulated);
    }
}
