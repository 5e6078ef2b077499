//! The lab that a benchmark uses if it is given no host, reshaped for each case.

use anyhow::Result;
use formats::Size;

use crate::lab::{Lab, LabClock, LabName, Release, Shape, Status};
use crate::remote::Host;
use crate::setup::{self, SetupOptions, Steps};
use crate::target::Target;

/// Stock mode needs a swap slot for each page that the guest has touched.
const SWAP: Size = Size::gib(64);

pub struct BenchLab {
    pub target: Target,
    lab: Lab,
    setup_to_do: Option<SetupOptions>,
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
        })
    }

    /// `is_timed` says that the next run's times will be compared.
    pub fn prepare(&mut self, shape: Shape, is_timed: bool) -> Result<()> {
        self.lab.prealloc = is_timed && shape.clock != LabClock::Counted;
        if let Some(options) = self.setup_to_do.take() {
            // A lab that was left up may have been started without its memory.
            self.lab.down()?;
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
        self.reshape(shape).map(drop)
    }

    pub fn down(&self) -> Result<()> {
        self.lab.down()
    }

    fn reshape(&mut self, shape: Shape) -> Result<Host> {
        if self.lab.status()? != Status::Up(shape) {
            self.lab.down()?;
        }
        self.lab.up_as(|_| shape)
    }
}
