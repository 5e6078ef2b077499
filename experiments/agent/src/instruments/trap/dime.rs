//! An instance of far memory, through `/proc/dime_config`.

use std::collections::BTreeMap;
use std::process;
use std::time::Instant;

use anyhow::{Context, Result};
use formats::far_memory::Breakdown;
use formats::size::PAGE;

use super::{Control, TrapOnExec, pid_list};
use crate::memory::{self, Mapping};

const CALIBRATION_PAGES: u64 = 2048;
const CALIBRATION_ROUNDS: usize = 3;

pub struct Instance {
    id: usize,
    config: Control,
    policy: Control,
}

/// The numeric columns of both files.
pub struct Counts(BTreeMap<String, u64>);

impl Instance {
    /// Every lower id must be in use.
    pub fn new(id: usize, policy: &str) -> Result<Self> {
        let instance = Self {
            id,
            config: Control::open("/proc/dime_config")?,
            policy: Control::open("/proc/dime_prp_config")?,
        };
        let trap_ns = instance.calibrate()?;
        instance.set(&format!("policy={policy} trap_ns={trap_ns:.0}"))?;
        Ok(instance)
    }

    /// The nanoseconds of each fault that the kernel cannot time: its entry and its exit.
    fn calibrate(&self) -> Result<f64> {
        self.set("policy=fifo trap_ns=0")?;
        let mut pages = Mapping::new(CALIBRATION_PAGES * PAGE, true)?;
        // Interruptions only add to it.
        (0..CALIBRATION_ROUNDS).try_fold(f64::INFINITY, |least, _| {
            let before = self.counts()?;
            self.admit(&[process::id()], CALIBRATION_PAGES / 4)?;
            let start = Instant::now();
            memory::touch(pages.bytes(), 0);
            let seen_ns = start.elapsed().as_nanos() as f64;
            self.release()?;
            let faults = self.counts()?.since(&before);
            let unseen_ns = seen_ns / faults.total() as f64 - faults.delay_achieved_ns;
            Ok(least.min(unseen_ns.max(0.0)))
        })
    }

    /// Faults take no longer than they must, until there is a link.
    pub fn admit(&self, pids: &[u32], local_pages: u64) -> Result<()> {
        self.link(0, u64::MAX, false)?;
        let pids = pid_list(pids);
        self.set(&format!("local_npages={local_pages} pid={pids}"))
    }

    pub fn link(&self, latency_ns: u64, bandwidth_bps: u64, is_shared: bool) -> Result<()> {
        let shared = u8::from(is_shared);
        self.set(&format!(
            "latency_ns={latency_ns} bandwidth_bps={bandwidth_bps} shared_link={shared}"
        ))
    }

    /// Puts a command that is yet to start into the first instance.
    pub fn trap_on_exec(&self) -> Result<TrapOnExec> {
        self.config.tell_on_exec("instance_id=0 pid=0")
    }

    pub fn release(&self) -> Result<()> {
        self.set("pid=")
    }

    pub fn counts(&self) -> Result<Counts> {
        let mut counts = BTreeMap::new();
        for file in [&self.config, &self.policy] {
            let text = file.read()?;
            let line = |index| text.lines().nth(index).context("the instance has gone");
            let columns = line(0)?.split(' ').zip(line(self.id + 1)?.split(' '));
            counts.extend(columns.filter_map(|(name, n)| Some((name.into(), n.parse().ok()?))));
        }
        Ok(Counts(counts))
    }

    fn set(&self, words: &str) -> Result<()> {
        let id = self.id;
        self.config.tell(&format!("instance_id={id} {words}"))
    }
}

impl Counts {
    pub fn since(&self, earlier: &Counts) -> Breakdown {
        let growth = |name: &str| self.0[name] - earlier.0[name];
        let mean = |name| growth(name) as f64 / growth("page_fault_count").max(1) as f64;
        Breakdown {
            anonymous: growth("an_pagefaults"),
            page_cache: growth("pc_pagefaults"),
            duplicate: growth("duplecate_pfs"),
            evictions: growth("evictions"),
            delay_asked_ns: mean("time_asked"),
            delay_achieved_ns: mean("time_pfh_ap_inject"),
            queued_ns: mean("time_queued"),
            handler_ns: mean("time_pfh"),
            policy_ns: mean("time_ap"),
        }
    }
}
