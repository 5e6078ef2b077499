//! What the guest's memory costs the host, sampled as the run goes.

use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use formats::size::{MIB, PAGE};
use formats::summary::{Blame, Stored, Summary};

use crate::growth::Growth;
use crate::host::{ksm, procfs, thin};
use crate::report::Report;
use crate::store::{Stats, Store};

/// Compression is judged over this much evicted memory at a time.
const WINDOW_BYTES: u64 = 256 * MIB;
const POOR_RATIO: u64 = 3;

pub struct MemoryMeter {
    store: Option<Store>,
    start: Instant,
    meminfo_before: procfs::Stats,
    kernel_before: u64,
    swapped_out_before: u64,
    window_start: Stats,
    growth: Growth,
    /// The latest sample, as it is written to `.zswapstats`.
    counters: Vec<(&'static str, u64)>,
}

impl MemoryMeter {
    /// Takes the baseline, so it must come before QEMU starts.
    pub fn new(store: Option<Store>) -> Result<MemoryMeter> {
        let meminfo_before = procfs::Stats::meminfo()?;
        Ok(MemoryMeter {
            store,
            start: Instant::now(),
            kernel_before: kernel_memory(&meminfo_before)?,
            meminfo_before,
            swapped_out_before: swapped_out()?,
            window_start: Stats::default(),
            growth: Growth::default(),
            counters: Vec::new(),
        })
    }

    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// Updates the summary and `.zswapstats`.
    pub fn sample(&mut self, qemu_pid: u32, report: &mut Report) -> Result<()> {
        let stats = self.store.as_ref().map(Store::stats).transpose()?;
        let meminfo = procfs::Stats::meminfo()?;
        let qemu = procfs::Stats::status(qemu_pid).unwrap_or_default();
        let before = &self.meminfo_before;
        let growth = |name| meminfo.or_zero(name).saturating_sub(before.or_zero(name));
        let in_store = stats.map_or(0, |stats| stats.resident_bytes);
        // A merged page still counts as saved once it has been swapped out.
        let swapped = stats.map_or(0, |_| qemu.or_zero("VmSwap"));
        let stored = Stored {
            pool_bytes: stats.map_or(growth("Zswap"), |stats| stats.stored_bytes_peak),
            qemu_page_table_bytes: qemu.or_zero("VmPTE"),
            kvm_page_table_bytes: growth("SecPageTables"),
            vmalloc_bytes: growth("VmallocUsed"),
            meminfo_bytes: kernel_memory(&meminfo)?.saturating_sub(self.kernel_before + in_store),
            qemu_anonymous_bytes: (qemu.or_zero("RssAnon") + swapped)
                .saturating_sub(ksm::saved_bytes(qemu_pid)),
        };

        let summary = &mut report.summary;
        if stored.total() >= summary.stored_bytes_peak {
            (summary.stored_bytes_peak, summary.stored) = (stored.total(), stored);
        }
        let counters = match &stats {
            Some(stats) => {
                summary.spilled_bytes_peak = stats.spilled_bytes_peak;
                summary.compression_ratio = ratio(stats.evicted_pages * PAGE, stats.encoded_bytes);
                self.note_growth(stats, &stored, summary);
                store_counters(stats)
            }
            None => {
                // Swap in use would count zero and compressed pages, which are never written.
                summary.spilled_bytes_peak = swapped_out()? - self.swapped_out_before;
                let current = ratio(growth("Zswapped"), growth("Zswap"));
                summary.compression_ratio = current.or(summary.compression_ratio);
                vec![
                    ("resident_bytes", stored.qemu_anonymous_bytes),
                    ("stored_bytes", stored.pool_bytes),
                    ("spilled_bytes", summary.spilled_bytes_peak),
                    ("zswapped_bytes", growth("Zswapped")),
                    ("swap_slot_bytes", qemu.or_zero("VmSwap")),
                ]
            }
        };
        self.record(counters, report)?;
        if let Some(stats) = stats {
            self.warn_of_shortage(&stats, report);
        }
        Ok(())
    }

    fn note_growth(&mut self, stats: &Stats, stored: &Stored, summary: &mut Summary) {
        let Some(Store { config, .. }) = &self.store else {
            return;
        };
        let filled = stats.fresh_bytes.saturating_sub(stats.resident_bytes);
        let tables = stored.total() - stored.pool_bytes;
        let cost = stats.stored_bytes + stats.spilled_bytes + tables;
        self.growth.add(filled, cost);
        summary.growth_bytes_per_tib = self.growth.bytes_per_tib();
        let room = config.pool_limit + config.spill_limit;
        summary.largest_fill_bytes = self.growth.largest_fill(room);
    }

    /// Fails if the host has run out of room for the guest's memory.
    pub fn check_room(&self) -> Result<()> {
        thin::check_room()?;
        if let Some(store) = &self.store
            && store.stats()?.failed_faults > 0
        {
            let (pool, swap) = (
                ByteSize(store.config.pool_limit),
                ByteSize(store.config.spill_limit),
            );
            let message = format!(
                "the host ran out of room for the guest's memory, with {pool} of pool and {swap} \
                 of swap; add swap with `runner setup00000`, raise --zswap, or fill less memory"
            );
            return Err(Blame::Workload.because(message).into());
        }
        Ok(())
    }

    /// The latest counters, as `head` would show a folder of them.
    pub fn describe(&self) -> String {
        let file = |(name, value): &(_, _)| format!("==> {name} <==\n{value}\n\n");
        self.counters.iter().map(file).collect()
    }

    fn record(&mut self, counters: Vec<(&'static str, u64)>, report: &mut Report) -> Result<()> {
        let mut headings = String::from("seconds");
        let mut line = format!("{:.1}", self.start.elapsed().as_secs_f64());
        for (name, value) in &counters {
            headings += &format!(" {name}");
            line += &format!(" {value}");
        }
        if self.counters.is_empty() {
            line = format!("{headings}\n{line}");
        }
        self.counters = counters;
        report
            .results
            .append("zswapstats", (line + "\n").as_bytes())
    }

    fn warn_of_shortage(&mut self, stats: &Stats, report: &mut Report) {
        // With no pool, spilling is what was asked for.
        let Some(Store { config, .. }) = self.store.as_ref().filter(|it| it.config.pool_limit > 0)
        else {
            return;
        };
        let (pool, swap) = (ByteSize(config.pool_limit), ByteSize(config.spill_limit));
        if stats.spilled_bytes > 0 {
            report.warn(format!(
                "the pool of {pool} is full, so memory is spilling to swap; the run will slow \
                 down, and fail if it fills those {swap} too. If the guest has freed much of it, \
                 --free_page_reporting would help"
            ));
        }
        let evicted = (stats.evicted_pages - self.window_start.evicted_pages) * PAGE;
        if evicted >= WINDOW_BYTES {
            if (stats.encoded_bytes - self.window_start.encoded_bytes) * POOR_RATIO > evicted {
                report.warn(format!(
                    "the guest's data compresses less than {POOR_RATIO}:1, and the host has only \
                     {pool} of pool and {swap} of swap for it"
                ));
            }
            self.window_start = *stats;
        }
    }
}

fn store_counters(stats: &Stats) -> Vec<(&'static str, u64)> {
    vec![
        ("resident_bytes", stats.resident_bytes),
        ("stored_bytes", stats.stored_bytes),
        ("spilled_bytes", stats.spilled_bytes),
        ("evicted_pages", stats.evicted_pages),
        ("zero_pages", stats.zero_pages),
        ("raw_pages", stats.raw_pages),
        ("encoded_bytes", stats.encoded_bytes),
        ("huge_faults", stats.huge_faults),
        ("small_faults", stats.small_faults),
        ("minor_faults", stats.minor_faults),
        ("failed_faults", stats.failed_faults),
    ]
}

/// Memory that the host's kernel holds for itself: neither free, nor a process's, nor a cache.
fn kernel_memory(meminfo: &procfs::Stats) -> Result<u64> {
    let of = |name| meminfo.or_zero(name);
    let free = of("MemFree") + procfs::per_cpu_free_bytes()?;
    let lent = of("Active") + of("Inactive") + of("Unevictable") + of("SReclaimable");
    Ok(of("MemTotal").saturating_sub(free + lent))
}

fn swapped_out() -> Result<u64> {
    Ok(procfs::Stats::vmstat()?.or_zero("pswpout") * PAGE)
}

fn ratio(plain: u64, compressed: u64) -> Option<f64> {
    (compressed > 0).then(|| plain as f64 / compressed as f64)
}
