//! Reports how the kernel initialised its `struct page`s at boot.

use anyhow::{Result, ensure};
use formats::size::PAGE;
use formats::workload::MemInit;

use crate::procfs::{self, Stats};
use crate::sink::Sink;

pub fn run(settings: &MemInit, sink: &mut Sink) -> Result<()> {
    let boot = procfs::study("meminit")?;
    sink.append("out", boot.text.lines())?;
    for name in [
        "threads",
        "chunks",
        "pages",
        "init_ns",
        "free_ns",
        "elapsed_ns",
    ] {
        sink.fact(name, boot.get(name)?)?;
    }

    let (threads, pages) = (boot.get("threads")?, boot.get("pages")?);
    ensure!(
        (1..=Stats::meminfo()?.get("MemTotal")? / PAGE).contains(&pages),
        "the kernel deferred {pages} pages; it needs CONFIG_DEFERRED_STRUCT_PAGE_INIT and more memory"
    );
    ensure!(
        threads == u64::from(settings.threads),
        "the kernel allowed {threads} threads, not {}",
        settings.threads
    );
    Ok(())
}
