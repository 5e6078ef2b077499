//! Far memory for everything at once, as Gao et al. (OSDI 2016) emulate it: local memory is
//! limited, and the kernel swaps to a disk in RAM that takes as long as the link would.

use std::fs;

use anyhow::Result;
use formats::far_memory::{Breakdown, Point};
use formats::size::{GIB, PAGE};

use super::far_memory::Emulator;
use crate::apps::{Application, Pass};
use crate::boot::{CGROUPS, run};
use crate::procfs::{self, Stats};
use crate::sink::Sink;
use crate::swap;

const DEVICE: &str = "/dev/nullb0";

pub struct SystemWide {
    group: String,
    /// How many servers share the memory, which is that many times as large.
    shares: u64,
}

impl SystemWide {
    /// The limit covers this process, and all that it starts from now on.
    pub fn join(shares: u64) -> Result<Self> {
        let group = format!("{CGROUPS}/local-memory");
        fs::create_dir_all(&group)?;
        procfs::set(&format!("{group}/cgroup.procs"), 0)?;
        // Each fault fetches one page, as in DiME.
        procfs::set("/proc/sys/vm/page-cluster", 0)?;
        Ok(Self { group, shares })
    }

    fn set_limit(&self, limit: &str) -> Result<()> {
        procfs::set(&format!("{}/memory.max", self.group), limit)
    }
}

impl Emulator for SystemWide {
    fn confine(&self, _: &[u32], local_pages: u64, point: &Point) -> Result<()> {
        let gib = Stats::meminfo()?.get("MemTotal")?.div_ceil(GIB);
        let delay = match point.delay_ns() {
            0 => "irqmode=0".into(),
            ns => format!("irqmode=2 completion_nsec={ns}"),
        };
        let words = format!("modprobe null_blk memory_backed=1 bs={PAGE} gb={gib} {delay}");
        run(&words.split(' ').collect::<Vec<_>>())?;
        swap::start(DEVICE)?;
        match self.shares * local_pages * PAGE {
            0 => Ok(()),
            bytes => self.set_limit(&bytes.to_string()),
        }
    }

    fn measure(
        &self,
        app: &mut dyn Application,
        point: &Point,
        sink: &mut Sink,
    ) -> Result<(Pass, Breakdown)> {
        let before = Stats::vmstat()?;
        let pass = app.pass(None, sink)?;
        let after = Stats::vmstat()?;
        self.set_limit("max")?;
        swap::stop(DEVICE)?;
        run(&["modprobe", "--remove", "null_blk"])?;

        let growth = |name| anyhow::Ok(after.get(name)? - before.get(name)?);
        let faults = Breakdown {
            anonymous: growth("pswpin")?,
            evictions: growth("pswpout")?,
            delay_asked_ns: point.delay_ns() as f64,
            ..Breakdown::default()
        };
        Ok((pass, faults))
    }
}
