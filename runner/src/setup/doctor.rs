//! `runner doctor`: what would work on a host. It changes nothing.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use formats::Size;
use formats::paths::{GUEST_DISK, GUEST_KERNEL, RED_HAT_QEMU, ROOT};
use formats::size::{GIB, MIB};
use formats::summary::Clock;
use formats::survey::Survey;
use indicatif::HumanBytes;
use serde::Serialize;

use super::system::System;
use super::{checks, host_kernel, host_modules, probe};
use crate::error::Problem;
use crate::parse;
use crate::programs::SUPERVISOR;
use crate::remote::{Cmd, Host, Shell, Unreachable};
use crate::target::Target;

/// The host's own supervisor may be absent or old, so ours visits. It gets a file system that
/// nobody else sees, since the host's may be full or mounted `noexec`.
const SURVEY: &str = r#"
    unshare --mount sh -euc '
        mount -n -t tmpfs -o mode=700 survey /tmp
        cat > /tmp/supervisor
        chmod +x /tmp/supervisor
        exec /tmp/supervisor survey
    '
"#;
const AMPLE_FREE_BYTES: u64 = 2 * GIB;
/// With less, a run cannot even keep its logs.
const LEAST_FREE_BYTES: u64 = 16 * MIB;
const OLDEST_QEMU: u32 = 7;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Severity {
    Ok,
    /// Experiments can run, but not all, or not as well as they might.
    Warning,
    Failure,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    status: Severity,
    detail: String,
    remedy: Option<String>,
}

struct Examination<'a> {
    host: &'a Host,
    /// The command that sets this host up.
    setup: String,
    findings: Vec<Check>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let host = self.target.connect()?;
        let mut examination = Examination {
            host: &host,
            setup: format!("runner setup00000 {}", self.target),
            findings: Vec::new(),
        };
        let survey = examination.run()?;
        let findings = examination.findings;
        let is_ready = findings.iter().all(|it| it.status != Severity::Failure);

        let mut stdout = io::stdout().lock();
        if self.json {
            let report = serde_json::json!({
                "format": 1, "ready": is_ready, "findings": findings, "survey": survey
            });
            writeln!(stdout, "{report:#}")?;
        } else {
            findings.iter().try_for_each(|it| it.print(&mut stdout))?;
        }
        ensure!(is_ready, "{} cannot run experiments yet", host.name());
        Ok(())
    }
}

impl Check {
    fn print(&self, mut to: impl Write) -> io::Result<()> {
        let status = match self.status {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Failure => "FAILURE",
        };
        writeln!(to, "{status:8} {:15} {}", self.check, self.detail)?;
        (self.remedy.iter()).try_for_each(|remedy| writeln!(to, "{:24} remedy: {remedy}", ""))
    }
}

impl Examination<'_> {
    fn run(&mut self) -> Result<Option<Survey>> {
        use Severity::{Failure, Warning};

        let host = self.host;
        let (name, system) = match System::of(host) {
            Ok(system) => (Ok(system.name.clone()), Some(system)),
            Err(error) => (Err(error), None),
        };
        self.note("system", Failure, name)?;
        let has_sudo = self.note("sudo", Failure, checks::sudo(host))?;
        let can_virtualize = self.note("virtualization", Failure, checks::virtualization(host))?;
        self.note("secure_boot", Warning, checks::secure_boot(host))?;
        if let Some(system) = &system {
            if has_sudo {
                self.note("modules", Warning, modules(host, system))?;
                self.note("boot_loader", Warning, system.boot_loader().check(host))?;
            }
            self.note("boot_space", Warning, host_kernel::boot_space(host, system))?;
        }
        let (if_not, space) = free_space(host).unwrap_or_else(|error| (Warning, Err(error)));
        self.note("free_space", if_not, space)?;
        self.note("qemu", Failure, self.qemu())?;
        self.note("guest", Failure, self.guest())?;
        if !(has_sudo && can_virtualize) {
            return Ok(None);
        }

        let idle = probe::require_no_guests(host, "share it with a run");
        let idle = idle.map(|()| "no virtual machine is running".into());
        self.note("idle", Warning, idle)?;
        let survey = match self.survey() {
            Ok(survey) => survey,
            Err(error) => return self.note("kvm", Failure, Err(error)).map(|_| None),
        };
        self.note("kernel", Warning, self.kernel(&survey))?;
        self.note("tsc", Warning, self.tsc(&survey))?;
        let l1tf = Cmd::new("cat").arg("/sys/devices/system/cpu/vulnerabilities/l1tf");
        self.note(
            "l1tf",
            Warning,
            host.run(&l1tf).and_then(|it| l1_flushes(&it)),
        )?;
        self.note("address_bits", Warning, address_bits(&survey))?;
        self.note("swap", Warning, self.swap(&survey))?;
        self.note("largest_guest", Failure, largest_guest(&survey))?;
        Ok(Some(survey))
    }

    /// Records what a check found, as `if_not` if it did not pass. Returns whether it did.
    fn note(
        &mut self,
        check: &'static str,
        if_not: Severity,
        found: Result<String>,
    ) -> Result<bool> {
        let (status, detail, remedy) = match found.map_err(anyhow::Error::downcast::<Problem>) {
            Ok(detail) => (Severity::Ok, detail, None),
            Err(Ok(Problem { cause, remedy })) => (if_not, cause, Some(remedy)),
            Err(Err(error)) if error.is::<Unreachable>() => return Err(error),
            Err(Err(error)) => {
                let remedy = "find out on the host why that fails".into();
                (if_not, format!("{error:#}"), Some(remedy))
            }
        };
        self.findings.push(Check {
            check,
            status,
            detail,
            remedy,
        });
        Ok(status == Severity::Ok)
    }

    fn needs_setup(&self, cause: impl Into<String>, step: &str) -> Problem {
        Problem::new(cause, format!("run `{}`, or only its {step}", self.setup))
    }

    fn qemu(&self) -> Result<String> {
        let version = Cmd::script(r#"qemu-system-x86_64 --version || "$1" --version"#);
        let version = self.host.output(&version.arg(RED_HAT_QEMU))?;
        let Some(line) = version.stdout.lines().find(|line| line.starts_with("QEMU")) else {
            bail!(self.needs_setup("it is not installed", "--host_dep"))
        };
        ensure!(
            parse::qemu_major(line) >= Some(OLDEST_QEMU),
            Problem::new(
                format!("{line} cannot describe a guest of terabytes"),
                format!("install QEMU {OLDEST_QEMU} or later, from backports if need be"),
            )
        );
        Ok(line.into())
    }

    fn guest(&self) -> Result<String> {
        let present = Cmd::script(r#"[ -e "$1" ] && [ -e "$2" ]"#).args([GUEST_DISK, GUEST_KERNEL]);
        ensure!(
            self.host.test(&present)?,
            self.needs_setup("its disk and kernel are not installed", "--create_vm")
        );
        Ok("its disk and kernel are installed".into())
    }

    fn survey(&self) -> Result<Survey> {
        let survey = Cmd::script(SURVEY).sudo().stdin(SUPERVISOR);
        let output = self.host.output(&survey)?;
        let cause = output.stderr.trim();
        let remedy = "load kvm_intel or kvm_amd with modprobe; dmesg says why if it will not load";
        match output.status {
            0 => {}
            _ if cause.contains("kvm") => bail!(Problem::new(cause, remedy)),
            _ => bail!("cannot survey the host: {cause}"),
        }
        Ok(serde_json::from_str(&output.stdout)?)
    }

    fn kernel(&self, survey: &Survey) -> Result<String> {
        let release = probe::boot(self.host)?.release;
        if !survey.patched {
            let cause = match host_modules::installed_for(self.host)?.last() {
                Some(old) if *old != release => format!("the modules are for {old}, not {release}"),
                _ => format!("{release} lacks the store and the guest clock"),
            };
            let cause = format!("{cause}, so only --stock works");
            bail!(Problem::new(cause, format!("run `{}`", self.setup)));
        }
        Ok(format!("{release}, with the store and the guest clock"))
    }

    fn tsc(&self, survey: &Survey) -> Result<String> {
        let sources = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
        ensure!(
            self.host
                .test(&Cmd::new("grep").args(["-qw", "tsc", sources]))?,
            Problem::new(
                "the kernel finds it unstable, so time cannot be hidden",
                "see why in dmesg, or run experiments with --disable_tsc",
            )
        );
        let kind = match survey.clock {
            Clock::Hardware => "stable",
            Clock::Nested => "nested, so the outer hypervisor's work cannot be hidden",
            Clock::Emulated => "emulated, in real time",
            Clock::Counted => "emulated, counting instructions",
        };
        Ok(format!("{} kHz, {kind}", survey.tsc_khz))
    }

    fn swap(&self, survey: &Survey) -> Result<String> {
        ensure!(
            survey.free_swap_bytes > 0,
            self.needs_setup("none is free for data that does not compress", "--swap")
        );
        Ok(format!("{} free", HumanBytes(survey.free_swap_bytes)))
    }
}

fn modules(host: &Host, system: &System) -> Result<String> {
    if host_kernel::is_ours(&probe::boot(host)?.release) {
        return Ok("0sim's own kernel needs none".into());
    }
    let kernel = host_modules::examine(host, system)?;
    Ok(format!("{} can take them", kernel.release))
}

/// What the check found, and how grave it is if it did not pass.
fn free_space(host: &Host) -> Result<(Severity, Result<String>)> {
    let free = |path| probe::free_bytes(host, path).map(HumanBytes);
    let (system, home) = (free(ROOT)?, free(".")?);
    let found = format!("{system} for {ROOT}, {home} for results");
    let (severity, cause) = match system.0.min(home.0) {
        AMPLE_FREE_BYTES.. => return Ok((Severity::Ok, Ok(found))),
        LEAST_FREE_BYTES.. => (Severity::Warning, found),
        _ => (Severity::Failure, format!("the disk is full: {found}")),
    };
    let remedy = format!("free at least {}", HumanBytes(AMPLE_FREE_BYTES));
    Ok((severity, Err(Problem::new(cause, remedy).into())))
}

/// `state` is the kernel's account of how it guards against L1TF.
fn l1_flushes(state: &str) -> Result<String> {
    ensure!(
        !state.contains("cache flushes"),
        Problem::new(
            "KVM empties the L1 cache after the host's work, and the guest's clock shows the refills",
            "if you trust all of the host's guests, boot it with kvm-intel.vmentry_l1d_flush=never",
        )
    );
    Ok("KVM leaves the L1 cache alone".into())
}

fn address_bits(survey: &Survey) -> Result<String> {
    let bits = survey.phys_bits;
    ensure!(
        survey.nested_paging,
        Problem::new(
            format!("{bits}, but every guest needs shadow paging, which is slow"),
            "load kvm_intel with ept=Y, or kvm_amd with npt=Y",
        )
    );
    let reach = HumanBytes(1 << bits);
    Ok(format!(
        "{bits}; a guest that nears {reach} uses shadow paging"
    ))
}

fn largest_guest(survey: &Survey) -> Result<String> {
    let spell = |size: Option<Size>| size.map_or("none".into(), |size| size.to_string());
    let (patched, stock) = (survey.largest_guest, survey.largest_stock_guest);
    let (ours, theirs) = (spell(patched), spell(stock));
    let found = format!("{ours} in the store, {theirs} with --stock");
    ensure!(
        if survey.patched { patched } else { stock }.is_some(),
        Problem::new(found, "free some of the host's memory")
    );
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_flushes_its_cache_is_warned_of() {
        let vmx = |state| l1_flushes(&format!("Mitigation: PTE Inversion; VMX: {state}\n"));
        assert!(vmx("conditional cache flushes, SMT vulnerable").is_err());
        assert!(vmx("cache flushes, SMT disabled").is_err());
        assert!(vmx("vulnerable").is_ok() && vmx("flush not necessary, SMT disabled").is_ok());
        assert!(l1_flushes("Not affected\n").is_ok());
    }
}
