//! The host's packages.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::system::{Family, System};
use crate::error::Problem;
use crate::remote::{Cmd, Host, Shell};
use crate::ui::Step;
use crate::workstation::apt::Apt;
use crate::workstation::tool::{Tool, command};

/// The same software, as each kind of system names it.
pub struct Packages {
    pub title: &'static str,
    pub apt: &'static [&'static str],
    pub dnf: &'static [&'static str],
}

pub const BASICS: Packages = Packages {
    title: "Installing the host's packages",
    apt: &["kmod", "qemu-system-x86", "zstd"],
    dnf: &["kmod", "qemu-kvm-core", "tar", "zstd"],
};

const APT_GET: [&str; 7] = [
    "apt-get",
    "--yes",
    "--no-install-recommends",
    "--no-remove",
    "--fix-broken",
    "-oDPkg::Use-Pty=0",
    "-oDPkg::Lock::Timeout=600",
];
const DNF: [&str; 3] = ["dnf", "--assumeyes", "--setopt=install_weak_deps=0"];
/// Prints the folder. An earlier setup that was cut off may still be installing from its own.
const RECEIVE: &str = r#"
    mkdir -p /var/lib/0sim
    find /var/lib/0sim -maxdepth 1 -name 'packages.*' -mmin +180 -exec rm -rf {} +
    dir=$(mktemp -d /var/lib/0sim/packages.XXXXXX)
    tar --extract --no-same-owner --directory "$dir"
    echo "$dir"
"#;
const INSTALL_PUSHED: &str = r#"dir=$1; shift; "$@" "$dir"/*.deb; rm -rf "$dir""#;
const LIMIT: Duration = Duration::from_secs(3600);

impl Packages {
    pub fn on(&self, system: &System) -> &'static [&'static str] {
        match system.family {
            Family::RedHat => self.dnf,
            Family::Debian { .. } | Family::Ubuntu => self.apt,
        }
    }
}

pub struct Installer<'a> {
    pub host: &'a Host,
    pub system: &'a System,
    /// A URL, through which the host reaches its mirrors.
    pub proxy: Option<&'a str>,
}

impl Installer<'_> {
    /// Installs what is missing: through the host's mirror if it has one, else through ours.
    pub fn install(&self, packages: &Packages) -> Result<()> {
        let names = packages.on(self.system);
        let is_done = self.are_installed(names)?;
        super::step_unless(is_done, packages.title, |step| match self.system.family {
            Family::RedHat => self.install_by(&DNF, names, step),
            Family::Debian { .. } | Family::Ubuntu => self.apt(names, step),
        })
    }

    fn are_installed(&self, names: &[&str]) -> Result<bool> {
        let query = match self.system.family {
            Family::RedHat => Cmd::new("rpm").args(["--query", "--queryformat=installed\\n"]),
            _ => Cmd::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}\\n"]),
        };
        let states = self.host.output(&query.args(names.iter().copied()))?.stdout;
        Ok(states.lines().filter(|&state| state == "installed").count() >= names.len())
    }

    fn apt(&self, names: &[&str], step: &Step) -> Result<()> {
        // apt does nothing after an installation that was cut short. It reports what this leaves.
        let resume = self.tool(&["dpkg", "--configure", "--pending"]);
        self.host.output(&resume.alone().deadline(LIMIT))?;

        let update = self.tool(&APT_GET[..1]).args([
            "update",
            "--error-on=any",
            "-oAcquire::Retries=0",
            "-oAcquire::http::Timeout=15",
        ]);
        let update = self.host.output(&update.alone().deadline(LIMIT))?;
        if let (1.., Family::Debian { suite }) = (update.status, &self.system.family) {
            return self.push(suite, names, step);
        }
        ensure!(
            update.status == 0,
            Problem::new(
                format!("the host reaches no mirror ({})", update.stderr.trim()),
                format!("give --proxy, or install {} by hand", names.join(", ")),
            )
        );
        self.install_by(&APT_GET, names, step)
    }

    fn push(&self, suite: &str, names: &[&str], step: &Step) -> Result<()> {
        let status = (self.host).run(&Cmd::new("cat").arg("/var/lib/dpkg/status"))?;
        let apt = Apt::new(suite, &status, step)?;
        let debs = apt.download(names, step)?;
        let is_deb = |file: std::fs::DirEntry| file.path().extension() == Some("deb".as_ref());
        if !debs.read_dir()?.flatten().any(is_deb) {
            return Ok(());
        }
        let archive = debs.with_extension("tar");
        let mut tar = command("tar");
        tar.args(["--create", "--file"]).arg(&archive).arg(".");
        tar.current_dir(debs).run()?;

        step.status("sending the packages");
        let (receive, mut dir) = (Cmd::script(RECEIVE).sudo().deadline(LIMIT), Vec::new());
        (self.host).pipe(&receive, &mut File::open(archive)?, &mut dir)?;
        let dir = io::read_to_string(&dir[..])?;
        let script = ["sh", "-euc", INSTALL_PUSHED, "sh", dir.trim()];
        self.install_by(&[&script[..], &APT_GET].concat(), &[], step)
    }

    fn tool(&self, words: &[&str]) -> Cmd {
        let proxy = (self.proxy.iter())
            .flat_map(|url| [format!("http_proxy={url}"), format!("https_proxy={url}")]);
        let env = Cmd::new("env").arg("DEBIAN_FRONTEND=noninteractive");
        env.args(proxy).args(words.iter().copied())
    }

    fn install_by(&self, manager: &[&str], names: &[&str], step: &Step) -> Result<()> {
        let install = self.tool(&[manager, &["install"], names].concat());
        self.host.stream(&install.alone().deadline(LIMIT), |line| {
            step.status(line.trim());
            Ok(std::ops::ControlFlow::Continue(()))
        })
    }
}
