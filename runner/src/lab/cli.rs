//! `runner lab`.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use super::qemu_loop::QemuLoop;
use super::shape::ShapeOptions;
use super::{CLIENT_KEY, HOST_KEY_ALIAS, KNOWN_HOSTS, Lab, LabName, Status, USER};
use crate::error::usage;
use crate::remote::{Cmd, Shell};
use crate::ui;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a lab, creating it if need be. Flags reshape a lab that is down.
    Up {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        shape: ShapeOptions,
    },
    /// Shut a lab down and keep its disk.
    Down(Which),
    /// Remove a lab and everything on its disk.
    Destroy(Which),
    /// Show one lab, or all.
    Status { name: Option<LabName> },
    /// Open a shell in a lab, or run a command there.
    Ssh {
        #[command(flatten)]
        which: Which,
        /// A program and its arguments, or one argument holding a line of shell.
        #[arg(last = true)]
        command: Vec<String>,
    },
    #[command(hide = true)]
    Keep(QemuLoop),
}

#[derive(clap::Args)]
pub struct Which {
    /// The lab. As a HOST it is `lab:NAME`, or `lab` for the default one.
    #[arg(default_value_t)]
    name: LabName,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Up { which, shape } => {
                let lab = Lab::named(&which.name)?;
                let was_up = matches!(lab.status()?, Status::Up(_));
                let host = lab.up_as(|old| old.with(&shape))?;
                ui::note(format_args!("{} is up; its user is {USER}", host.name()));
                if was_up {
                    ui::note(format_args!("It is {}", lab.state()?.processor));
                }
                Ok(())
            }
            Self::Down(which) => with_existing(&which.name, Lab::down),
            Self::Destroy(which) => with_existing(&which.name, Lab::destroy),
            Self::Status { name: Some(name) } => print_status(&Lab::named(&name)?),
            Self::Status { name: None } => {
                let labs = Lab::all()?;
                if labs.is_empty() {
                    ui::note("There are no labs; `runner lab up` makes one");
                }
                labs.iter().try_for_each(print_status)
            }
            Self::Ssh { which, command } => ssh(&Lab::named(&which.name)?, &command),
            Self::Keep(qemu_loop) => qemu_loop.run(),
        }
    }
}

/// A lab that is absent is already down and destroyed, but the name may be a slip.
fn with_existing(name: &LabName, action: fn(&Lab) -> Result<()>) -> Result<()> {
    let lab = Lab::named(name)?;
    if lab.dir.exists() {
        return action(&lab);
    }
    ui::note(format_args!("There is no {}", name.as_host()));
    Ok(())
}

fn print_status(lab: &Lab) -> Result<()> {
    let status = match lab.status()? {
        Status::Absent => "absent".into(),
        Status::Down(shape) => format!("down  {shape}"),
        Status::Up(shape) => format!("up    {shape}  ({})", lab.state()?.processor),
    };
    let host = lab.name.as_host();
    Ok(writeln!(io::stdout(), "{host:<16} {status}")?)
}

/// Hands the terminal over to OpenSSH.
fn ssh(lab: &Lab, command: &[String]) -> Result<()> {
    if lab.status()? == Status::Absent {
        let (host, name) = (lab.name.as_host(), &lab.name);
        return Err(usage(format_args!(
            "there is no {host}; `runner lab up {name}` makes it"
        )));
    }
    let endpoint = lab.up()?.endpoint().clone();
    let line = match command {
        [] => None,
        [line] => Some(line.clone()),
        [program, args @ ..] => Some(Cmd::new(program).args(args).quoted()?),
    };
    let error = std::process::Command::new("ssh")
        .current_dir(&lab.dir)
        .args(["-F", "none", "-i", CLIENT_KEY, "-l", USER])
        .args(["-oIdentitiesOnly=yes", "-oStrictHostKeyChecking=yes"])
        .arg(format!("-oUserKnownHostsFile={KNOWN_HOSTS}"))
        .arg(format!("-oHostKeyAlias={HOST_KEY_ALIAS}"))
        .args(["-p", &endpoint.port.to_string(), "--", &endpoint.address])
        .args(line)
        .exec();
    Err(error).context("cannot run ssh; install the openssh-client package")
}
