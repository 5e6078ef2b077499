//! Loading the store and the patched KVM into the kernel that a host already runs.
//!
//! They go in `updates`, which depmod prefers to the distribution's own modules.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::files::{self, HostFile};
use super::system::{Family, System};
use super::{checks, host_kernel, probe};
use crate::error::Problem;
use crate::kernel::release::LINUX;
use crate::kernel::{DebianKernel, ModuleRecipe};
use crate::remote::{Cmd, Host, Shell};

const LIMIT: Duration = Duration::from_secs(1800);

const FORGET_RELEASE: &[u8] = include_bytes!("forget-modules.sh");
pub const LOAD_AT_BOOT: HostFile = HostFile {
    path: "/etc/modules-load.d/0sim.conf",
    contents: b"tcg_int3\nzerosim\n",
    mode: 0o644,
};
const SETTINGS: [HostFile; 3] = [
    LOAD_AT_BOOT,
    HostFile {
        path: "/etc/kernel/preinst.d/0sim",
        contents: FORGET_RELEASE,
        mode: 0o755,
    },
    HostFile {
        path: "/etc/kernel/prerm.d/0sim",
        contents: FORGET_RELEASE,
        mode: 0o755,
    },
];
const SWAP: &str = include_str!("swap-modules.sh");
const IS_CURRENT: &str = r#"
    [ "$(cat "/lib/modules/$(uname -r)/updates/0sim/recipe")" = "$1" ] &&
        [ -e /dev/zerosim ] && [ -e /dev/kvm-simclock ]
"#;
const INSTALLED_FOR: &str = "ls -d /lib/modules/*/updates/0sim | cut -d / -f 4";
/// A file, a pattern in it, and the cause and remedy if that is found.
const FORBIDS_UNSIGNED: [(&str, &str, &str, &str); 3] = [
    (
        "/sys/kernel/security/lockdown",
        r"\[(integrity|confidentiality)\]",
        "is locked down",
        "boot it without lockdown",
    ),
    (
        "/sys/module/module/parameters/sig_enforce",
        "Y",
        "takes only signed modules",
        "boot it without module.sig_enforce",
    ),
    (
        "/proc/sys/kernel/modules_disabled",
        "1",
        "loads no more modules",
        "boot it without kernel.modules_disabled",
    ),
];

/// The kernel that the host runs. Fails with a [`Problem`] if that could not take the modules.
pub fn examine(host: &dyn Shell, system: &System) -> Result<DebianKernel> {
    let (name, release) = (host.name(), probe::boot(host)?.release);
    let kernel = format!("the kernel of {name}, {release},");
    let problem = |cause: &str, remedy: &str| Problem::new(format!("{kernel} {cause}"), remedy);
    ensure!(
        !host_kernel::is_ours(&release),
        problem("is 0sim's own", "`runner teardown` goes back to Debian's")
    );
    checks::secure_boot(host)?;
    for (path, pattern, cause, remedy) in FORBIDS_UNSIGNED {
        let is_set = Cmd::new("grep").args(["-Eqs", pattern, path]).sudo();
        ensure!(host.output(&is_set)?.status != 0, problem(cause, remedy));
    }

    let use_debians = format!("boot Debian's own Linux {LINUX}");
    let config = format!("/boot/config-{release}");
    let is_built_in = Cmd::new("grep").args(["-qsx", "CONFIG_KVM=y", &config]);
    ensure!(
        host.output(&is_built_in.sudo())?.status != 0,
        problem("has KVM built in", &use_debians)
    );
    let build = host.run(&Cmd::new("uname").arg("-v"))?;
    let mut words = build.split_whitespace().skip_while(|&it| it != "Debian");
    let (Family::Debian { suite }, Some(version)) = (&system.family, words.nth(1)) else {
        bail!(problem("is not one of Debian's", &use_debians));
    };
    ensure!(
        release.starts_with(&format!("{LINUX}.")),
        problem(&format!("is not Linux {LINUX}"), &use_debians)
    );

    ensure!(
        !release.contains("-rt-"),
        problem("is a real-time one", &use_debians)
    );

    let query = Cmd::new("dpkg-query").args(["--show", "--showformat=${Version}\\n"]);
    let on_disk = host.output(&query.arg(format!("linux-image-{release}*")))?;
    ensure!(
        on_disk.stdout.lines().any(|line| line == version),
        problem("has been replaced on disk", "reboot")
    );
    Ok(DebianKernel {
        suite: suite.clone(),
        release,
        version: version.into(),
    })
}

/// The releases that the host has the modules for.
pub fn installed_for(host: &Host) -> Result<Vec<String>> {
    let releases = host.run(&Cmd::script(INSTALLED_FOR))?;
    Ok(releases.lines().map(String::from).collect())
}

fn is_current(host: &Host, recipe: &ModuleRecipe) -> Result<bool> {
    host.test(&Cmd::script(IS_CURRENT).arg(recipe.key()))
}

/// Finds any reason to refuse, without changing the host.
pub fn check(host: &Host, recipe: &ModuleRecipe) -> Result<()> {
    if is_current(host, recipe)? {
        return Ok(());
    }
    require_no_guests(host)
}

fn require_no_guests(host: &Host) -> Result<()> {
    probe::require_no_guests(host, "replace KVM under it")
}

pub fn install(host: &Host, recipe: &ModuleRecipe, archive: &Path) -> Result<()> {
    super::step_unless(is_current(host, recipe)?, "Loading the modules", |_| {
        // One may have started during the build.
        require_no_guests(host)?;
        // An earlier setup that was cut off may still be using its own.
        let staged = format!("/run/0sim-modules-{}.tar", std::process::id());
        host.write_as_root(&staged, &fs::read(archive)?, 0o600)?;
        swap(host, &[&staged, &recipe.key()])
            .context("cannot load the modules; `dmesg` may say why, and --host_kernel needs none")
    })?;
    files::install(host, &SETTINGS)
}

/// Goes back to the distribution's KVM.
pub fn remove(host: &Host) -> Result<()> {
    if !installed_for(host)?.is_empty() {
        swap(host, &[])?;
    }
    let paths = SETTINGS.map(|file| file.path);
    let remove = Cmd::new("rm").arg("-f").args(paths);
    host.run(&remove.sudo()).map(drop)
}

fn swap(host: &Host, args: &[&str]) -> Result<()> {
    let swap = Cmd::script(SWAP).args(args.iter().copied());
    host.run(&swap.alone().deadline(LIMIT)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::shell::fake::FakeHost;

    fn examine_with(fault: (&'static str, u8, &'static str)) -> Result<DebianKernel> {
        let build = "#1 SMP PREEMPT_DYNAMIC Debian 6.12.9-1 (2025-01-10)";
        let host = FakeHost::answering(&[
            fault,
            ("osrelease", 0, "6.12.9+deb13-amd64\nid"),
            ("uname", 0, build),
            ("dpkg-query", 0, "\n6.12.9-1\n"),
            ("grep", 1, ""),
        ]);
        let suite = "trixie".into();
        let (name, family) = ("debian 13".into(), Family::Debian { suite });
        examine(&host, &System { name, family })
    }

    #[test]
    fn each_kernel_that_cannot_take_modules_is_given_its_cause() {
        let fit = examine_with(("nothing", 0, "")).unwrap();
        assert_eq!(fit.version, "6.12.9-1");
        for (words, stdout, cause) in [
            ("SecureBoot", "", "Secure Boot"),
            ("lockdown", "", "locked down"),
            ("sig_enforce", "", "only signed"),
            ("modules_disabled", "", "no more modules"),
            ("CONFIG_KVM", "", "KVM built in"),
            ("uname", "#1 SMP Fri Jan 10", "not one of Debian's"),
            ("osrelease", "6.1.0-40-amd64\nid", "not Linux 6.12"),
            ("osrelease", "6.12.9+deb13-rt-amd64\nid", "real-time"),
            ("osrelease", "6.12.9-0sim-1\nid", "0sim's own"),
            ("dpkg-query", "6.12.9-2", "replaced on disk"),
        ] {
            let error = examine_with((words, 0, stdout)).unwrap_err();
            let problem = error.downcast::<Problem>().unwrap();
            assert!(problem.cause.contains(cause), "{problem}");
        }
    }
}
