//! The lab: a local virtual machine that stands in for a server.
//!
//! Once it is up it is an SSH endpoint like any other.

pub mod cli;
mod image;
mod name;
mod processor;
mod qemu;
mod qemu_loop;
mod shape;
mod state;

use std::fs::{self, DirBuilder};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use rustix::process::{Signal, kill_process_group};

pub use name::LabName;
pub use shape::{LabClock, Release, Shape};

use crate::error::usage;
use crate::remote::{Clock, Cmd, Endpoint, Host, Shell};
use crate::ui;
use crate::versioned::Versioned;
use crate::wait::{self, Attempt};
use crate::workstation::tool::{Tool, command};
use crate::workstation::{self, Need, cache, packages};
use image::Image;
use processor::{Processor, Workstation};
use state::State;

/// The account that every lab has.
pub const USER: &str = "sim";

const CLIENT_KEY: &str = "client_key";
const KNOWN_HOSTS: &str = "known_hosts";
const HOST_KEY_ALIAS: &str = "lab";
const SPARE_SIZE: &str = "16G";
const BOOT_LIMIT: Duration = Duration::from_secs(600);
/// On a real processor, KVM that cannot boot a lab in this time is no match for the emulator.
const KVM_TRIAL_LIMIT: Duration = Duration::from_secs(120);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Absent,
    Down(Shape),
    Up(Shape),
}

pub struct Lab {
    name: LabName,
    dir: PathBuf,
    /// Whether starting it faults in all of its memory, so that no run waits for the workstation.
    pub prealloc: bool,
}

impl Lab {
    /// A handle on a lab, which need not exist yet.
    pub fn named(name: &LabName) -> Result<Self> {
        let (name, dir) = (name.clone(), labs_dir()?.join(name.to_string()));
        Ok(Self {
            name,
            dir,
            prealloc: false,
        })
    }

    pub fn all() -> Result<Vec<Self>> {
        let entries = fs::read_dir(labs_dir()?)?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        names.sorted().map(|name| Self::named(&name)).collect()
    }

    pub fn status(&self) -> Result<Status> {
        Ok(match State::of(&self.dir)? {
            None => Status::Absent,
            Some(state) if self.is_running() => Status::Up(state.shape),
            Some(state) => Status::Down(state.shape),
        })
    }

    /// The file that holds what the lab has printed since it was last started.
    pub fn console(&self) -> PathBuf {
        self.dir.join(qemu::CONSOLE)
    }

    /// The file in the cache that its disk is a thin copy of, if it has a disk.
    pub fn base_image(&self) -> Result<Option<PathBuf>> {
        let disk = self.dir.join(qemu::DISK);
        if !disk.exists() {
            return Ok(None);
        }
        let args = ["info", "--force-share", "--output=json"];
        let info: serde_json::Value = command("qemu-img").args(args).arg(disk).run()?.parse()?;
        Ok(info["backing-filename"].as_str().map(PathBuf::from))
    }

    /// Creates and starts the lab as far as needed, then logs in.
    pub fn up(&self) -> Result<Host> {
        self.up_as(|shape| shape)
    }

    /// The same, with a change to the shape of a lab that is new or down.
    pub fn up_as(&self, change: impl Fn(Shape) -> Shape) -> Result<Host> {
        let (host, name) = (self.name.as_host(), &self.name);
        let lock = cache::lock(&self.dir)?;
        match self.status()? {
            Status::Absent => {
                let shape = change(Shape::default());
                let processor = processor_for(&shape)?;
                self.create(&shape)?;
                self.start(shape, processor)?;
            }
            Status::Down(shape) | Status::Up(shape) if !shape.can_become(&change(shape)) => {
                return Err(usage(format_args!(
                    "{host} keeps the --debian and --firmware that it was made with; name another lab"
                )));
            }
            Status::Down(shape) => {
                let shape = change(shape);
                self.start(shape, processor_for(&shape)?)?;
            }
            Status::Up(shape) if change(shape) == shape => {}
            Status::Up(shape) => {
                return Err(usage(format_args!(
                    "{host} is up with {shape}. To change that, run `runner lab down {name}` first"
                )));
            }
        }
        drop(lock);
        self.log_in(BOOT_LIMIT)
    }

    /// Shuts the lab down and keeps its disk.
    pub fn down(&self) -> Result<()> {
        let _lock = cache::lock(&self.dir)?;
        if !self.is_running() {
            return Ok(());
        }
        ui::step(format_args!("Stopping {}", self.name.as_host()), |_| {
            self.shut_down().or_else(|error| {
                ui::warn(format_args!("cutting the lab's power: {error:#}"));
                self.cut_power()
            })
        })
    }

    /// Removes the lab and everything on its disk.
    pub fn destroy(&self) -> Result<()> {
        let _lock = cache::lock(&self.dir)?;
        self.cut_power()?;
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir)?;
        }
        Ok(())
    }

    fn create(&self, shape: &Shape) -> Result<()> {
        workstation::require(&[Need::Lab, Need::Disks])?;
        let image = Image::build(shape)?;
        let dir = &self.dir;
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        fs::copy(image.client_key(), dir.join(CLIENT_KEY))?;
        let known = format!("{HOST_KEY_ALIAS} {}", fs::read_to_string(image.host_key())?);
        fs::write(dir.join(KNOWN_HOSTS), known)?;
        if shape.firmware == shape::Firmware::Uefi {
            packages::require(&["ovmf"])?;
            fs::copy(image.efi_partition(), dir.join(qemu::EFI_PARTITION))?;
        }
        for disk in qemu::SPARE_DISKS {
            let create = ["create", "-f", "qcow2", disk, SPARE_SIZE];
            command("qemu-img").args(create).current_dir(dir).run()?;
        }
        command("qemu-img")
            .args(["create", "-f", "qcow2", "-F", "raw", "-b"])
            .args([image.disk(), dir.join(qemu::DISK)])
            .run()
            .map(drop)
    }

    /// Falls back to the emulator if KVM was our choice and it fails.
    fn start(&self, shape: Shape, processor: Processor) -> Result<()> {
        let (host, name) = (self.name.as_host(), &self.name);
        ui::note(format_args!("Starting {host} with {shape}"));
        // Reboots append to it, as does a second try.
        fs::write(self.console(), "")?;
        let emulate = |processor| {
            self.power_on(shape, processor).with_context(|| {
                format!("cannot start {host}; if its disk is lost, run `runner lab destroy {name}`")
            })
        };
        if processor.clock != Clock::Nested {
            return emulate(processor);
        }
        let may_fall_back = shape.clock == LabClock::Real;
        let limit = if may_fall_back && !Workstation::probe().is_emulated {
            KVM_TRIAL_LIMIT
        } else {
            BOOT_LIMIT
        };
        let booted = (self.power_on(shape, processor)).and_then(|()| self.log_in(limit));
        let Err(error) = booted.and_then(|host| require_virtualization(&host)) else {
            return Ok(());
        };
        self.cut_power()?;
        if !may_fall_back {
            return Err(error.context("nested KVM failed; try --clock emulated"));
        }
        ui::warn(format_args!("nested KVM failed: {error:#}"));
        let reason = "nested KVM failed; --clock emulated does not try it";
        emulate(Processor::emulated_because(reason))
    }

    fn power_on(&self, shape: Shape, processor: Processor) -> Result<()> {
        ui::note(format_args!("It is {processor}"));
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let (clock, ssh_port) = (processor.clock, free.port());
        let state = State {
            shape,
            processor,
            ssh_port,
        };
        state.save(&self.dir.join(state::FILE))?;
        qemu::start(&self.dir, &shape, clock, ssh_port, self.prealloc)
    }

    fn log_in(&self, limit: Duration) -> Result<Host> {
        let endpoint = self.endpoint()?;
        let mut booting = None;
        let host = wait::until(&endpoint.name, limit, || {
            ensure!(self.is_running(), "QEMU has stopped");
            let attempt = Host::attempt(&endpoint)?;
            if let Attempt::NotYet(_) = attempt {
                booting.get_or_insert_with(|| ui::Step::start("Waiting for the lab to boot"));
            }
            Ok(attempt)
        });
        let console = self.console();
        let host =
            host.with_context(|| format!("the lab's console is in {}", console.display()))?;
        if let Some(booting) = booting {
            booting.finish();
        }
        Ok(host)
    }

    fn state(&self) -> Result<State> {
        State::of(&self.dir)?.context("the lab has been destroyed")
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let state = self.state()?;
        Ok(Endpoint {
            name: self.name.as_host(),
            address: Ipv4Addr::LOCALHOST.to_string(),
            port: state.ssh_port,
            user: USER.into(),
            key_files: vec![self.dir.join(CLIENT_KEY)],
            known_hosts_files: vec![self.dir.join(KNOWN_HOSTS)],
            host_key_alias: Some(HOST_KEY_ALIAS.into()),
            clock: state.processor.clock,
            ..Endpoint::default()
        })
    }

    fn is_running(&self) -> bool {
        qemu_loop::find(&self.dir).is_some()
    }

    fn shut_down(&self) -> Result<()> {
        let host = Host::connect(self.endpoint()?)?;
        // The link may close before the command reports back.
        let _ = host.run(&Cmd::new("systemctl").arg("poweroff").sudo());
        self.await_exit()
    }

    fn cut_power(&self) -> Result<()> {
        if let Some(pid) = qemu_loop::find(&self.dir) {
            kill_process_group(pid, Signal::TERM)?;
        }
        self.await_exit()
    }

    fn await_exit(&self) -> Result<()> {
        wait::until("the lab to stop", SHUTDOWN_LIMIT, || {
            Ok(match qemu_loop::find(&self.dir) {
                Some(pid) => Attempt::NotYet(anyhow!("it is still running as process {pid}")),
                None => Attempt::Ready(()),
            })
        })
    }
}

fn labs_dir() -> Result<PathBuf> {
    let labs = crate::workstation::state_dir()?.join("labs");
    fs::create_dir_all(&labs).with_context(|| format!("cannot create {}", labs.display()))?;
    Ok(labs.canonicalize()?)
}

/// Refuses a shape that this workstation cannot give a lab.
fn processor_for(shape: &Shape) -> Result<Processor> {
    let info = rustix::system::sysinfo();
    shape.check(info.totalram * u64::from(info.mem_unit))?;
    Processor::choose(shape, Workstation::probe())
}

fn require_virtualization(lab: &Host) -> Result<()> {
    let has_flag = Cmd::new("grep").args(["-qwE", "vmx|svm", "/proc/cpuinfo"]);
    ensure!(lab.test(&has_flag)?, "the lab got neither VT-x nor SVM");
    Ok(())
}
