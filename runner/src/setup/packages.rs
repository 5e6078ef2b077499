//! The host's packages.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::Result;

use crate::remote::{Cmd, Host};
use crate::ui::{self, Step};
use crate::workstation::debian;
use crate::workstation::tool::{Tool, command};

pub const BASICS: &[&str] = &["kmod", "qemu-system-x86", "zstd"];
const PUSHED: &str = "/var/lib/0sim/packages";
const APT_GET: [&str; 8] = [
    "env",
    "DEBIAN_FRONTEND=noninteractive",
    "apt-get",
    "--yes",
    "--no-install-recommends",
    "--no-remove",
    "-oDPkg::Use-Pty=0",
    "-oDPkg::Lock::Timeout=600",
];
const LIMIT: Duration = Duration::from_secs(3600);

/// Installs what is missing: through the host's mirror if it has one, else through ours.
pub fn install(host: &Host, suite: &str, title: &str, packages: &[&str]) -> Result<()> {
    let query = Cmd::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}\n"]);
    let states = host.output(&query.args(packages.iter().copied()))?.stdout;
    if states.lines().filter(|&s| s == "installed").count() == packages.len() {
        super::already_done(title);
        return Ok(());
    }
    ui::step(title, |step| {
        if reaches_mirror(host)? {
            follow(
                host,
                apt_get("install").args(packages.iter().copied()),
                step,
            )
        } else {
            push(host, suite, packages, step)
        }
    })
}

fn reaches_mirror(host: &Host) -> Result<bool> {
    let update = apt_get("update").args([
        "--error-on=any",
        "-oAcquire::Retries=0",
        "-oAcquire::http::Timeout=15",
    ]);
    Ok(host.output(&update)?.status == 0)
}

fn push(host: &Host, suite: &str, packages: &[&str], step: &Step) -> Result<()> {
    let status = host.run(&Cmd::new("cat").arg("/var/lib/dpkg/status"))?;
    let work = tempfile::tempdir()?;
    let debs = debian::download(suite, &status, packages, work.path(), step)?;
    let archive = work.path().join("debs.tar");
    let mut tar = command("tar");
    tar.args(["--create", "--file"]).arg(&archive).arg(".");
    tar.current_dir(debs).run()?;

    step.status("sending the packages");
    let receive = r#"rm -rf "$1"; mkdir -p "$1"; tar -x --no-same-owner -C "$1""#;
    let receive = Cmd::script(receive).arg(PUSHED).sudo().deadline(LIMIT);
    host.pipe(&receive, &mut File::open(archive)?, &mut io::sink())?;

    let install = r#"cd "$1"; trap 'rm -rf "$PWD"' EXIT; shift; "$@" "$PWD"/*.deb"#;
    let install = Cmd::script(install)
        .arg(PUSHED)
        .args(APT_GET)
        .arg("install");
    follow(host, install.sudo().deadline(LIMIT), step)
}

fn apt_get(verb: &str) -> Cmd {
    let [program, args @ ..] = APT_GET;
    Cmd::new(program)
        .args(args)
        .arg(verb)
        .sudo()
        .deadline(LIMIT)
}

fn follow(host: &Host, cmd: Cmd, step: &Step) -> Result<()> {
    host.stream(&cmd, |line| {
        step.status(line.trim());
        Ok(std::ops::ControlFlow::Continue(()))
    })
}
