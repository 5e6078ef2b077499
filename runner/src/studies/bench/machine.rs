//! The lab that a benchmark uses if it is given no host, reshaped for each case.

use anyhow::Result;
use formats::Size;
use formats::procfs::Stats;

use crate::lab::{Lab, LabClock, LabName, Release, Shape, Status};
use crate::remote::{Cmd, Host, Shell};
use crate::setup::{self, SetupOptions, Steps};
use crate::target::Target;

/// Stock mode needs a swap slot for each page that the guest has touched.
const SWAP: Size = Size::gib(64);

pub struct BenchLab {
    pub target: Target,
    lab: Lab,
    setup_to_do: Option<SetupOptions>,
    /// Whether its memory has been touched since it started.
    is_warm: bool,
}

impl BenchLab {
    /// `host_bmks` says that some case builds a kernel on the host.
    pub fn new(debian: Release, host_bmks: bool) -> Result<Self> {
        // A lab keeps its release for life.
        let name: LabName = match debian {
            Release::Bookworm => "bench".parse()?,
            Release::Trixie => "bench13".parse()?,
        };
        let setup = SetupOptions {
            steps: Steps {
                host_bmks,
                ..Steps::usual()
            },
            swap_size: Some(SWAP),
            ..SetupOptions::default()
        };
        Ok(Self {
            lab: Lab::named(&name)?,
            target: Target::lab(name),
            setup_to_do: Some(setup),
            is_warm: false,
        })
    }

    /// `is_timed` says that the next run's times will be compared.
    pub fn prepare(&mut self, shape: Shape, is_timed: bool) -> Result<()> {
        if let Some(options) = self.setup_to_do.take() {
            // On the counted clock, setup would take several times as long.
            let host = match shape.clock {
                LabClock::Counted => self.reshape(Shape {
                    debian: shape.debian,
                    ..Shape::default()
                })?,
                _ => self.reshape(shape)?,
            };
            setup::Plan::new(&options)?.apply(host)?;
        }
        let host = self.reshape(shape)?;
        if is_timed && !self.is_warm && shape.clock != LabClock::Counted {
            touch_memory(&host)?;
            self.is_warm = true;
        }
        Ok(())
    }

    pub fn down(&self) -> Result<()> {
        self.lab.down()
    }

    fn reshape(&mut self, shape: Shape) -> Result<Host> {
        if self.lab.status()? != Status::Up(shape) {
            self.lab.down()?;
            self.is_warm = false;
        }
        self.lab.up_as(|_| shape)
    }
}

/// A new lab's memory is not there yet, and its first run would pay for the workstation's faults.
fn touch_memory(host: &Host) -> Result<()> {
    let meminfo = host.run(&Cmd::new("cat").arg("/proc/meminfo"))?;
    let free = Stats::new("meminfo", meminfo).get("MemFree")?;
    let buffer = format!("bs={}", free / 10 * 9);
    let words = ["if=/dev/zero", "of=/dev/null", "iflag=fullblock", "count=1"];
    host.run(&Cmd::new("dd").args(words).arg(buffer)).map(drop)
}
