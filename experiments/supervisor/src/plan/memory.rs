//! Sharing out the host's memory and swap.

use bytesize::ByteSize;
use formats::Size;
use formats::job::{Compression, Guest, Job, Memory};
use formats::size::{GIB, MIB};
use formats::workload::{Locality, Workload};

use crate::host::probe::Facts;
use crate::store::{self, MIN_BUDGET};

/// QEMU itself, and page cache enough to keep the host's programs in memory.
const FIXED_RESERVE: u64 = 192 * MIB;
/// QEMU's three dirty bitmaps and KVM's record of huge pages, and the same once KSM has run.
const BITMAPS_PER_TIB: u64 = 100 * MIB;
const MERGED_BITMAPS_PER_TIB: u64 = 8 * MIB;
/// For a smaller guest, merging would take seconds and save little.
const MERGED_FROM: u64 = 256 * GIB;
/// KVM's reverse map and write tracking, which only shadow paging needs. Ours makes them sparse.
const RMAPS_PER_TIB: u64 = 2560 * MIB;
const SPARSE_RMAPS_PER_TIB: u64 = 10 * MIB;
/// What an idle guest, mostly its `struct page`s, comes to in the store and in zswap.
const STORED_PER_TIB: u64 = 40 * MIB;
pub const IDLE_PER_TIB: u64 = STORED_PER_TIB + MERGED_BITMAPS_PER_TIB;
const STOCK_STORED_PER_TIB: u64 = 3500 * MIB;
/// What a full pool leaves resident, if it can. With less, a guest evicts its own kernel.
const WORKING_SET: u64 = 128 * MIB;
const SWAP_MARGIN: u64 = 64 * MIB;
/// What one run of the compiler takes.
const COMPILER_BYTES: u64 = 128 * MIB;
const MORE_SWAP: &str = "`runner setup00000 HOST USER --swap --swap_size SIZE` makes more";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    Store(store::Config),
    Stock,
    Roomy,
}

/// The cap on KVM's shadow page tables.
pub fn shadow_table_bytes(host: &Facts) -> u64 {
    (host.total_bytes / 32).min(GIB).next_multiple_of(MIB)
}

/// Sets memory aside for a kernel build: a compiler for each processor, in at most a quarter of
/// the host. Returns how many compilers that is, and the host that is left.
pub fn less_build(host: &Facts) -> (u64, Facts) {
    let jobs = (host.available_bytes / 4 / COMPILER_BYTES).clamp(1, host.processors.into());
    let rest = Facts {
        available_bytes: host.available_bytes.saturating_sub(jobs * COMPILER_BYTES),
        ..host.clone()
    };
    (jobs, rest)
}

/// The host as a guest may use it. All that is resident can come to be of one guest node, so it must
/// fit in each node of the host that one is bound to.
pub fn within_bound_nodes(guest: &Guest, host: &Facts) -> Result<Facts, String> {
    let mut rest = host.clone();
    let with_memory = guest.vm.nodes.iter().filter(|node| node.has_memory());
    for id in with_memory.filter_map(|node| node.host_node) {
        let Some(&bytes) = host.node_available_bytes.get(&id.into()) else {
            let known: Vec<_> = host.node_available_bytes.keys().collect();
            return Err(format!(
                "the host has no node {id} with memory; choose from {known:?}"
            ));
        };
        rest.available_bytes = rest.available_bytes.min(bytes);
    }
    Ok(rest)
}

/// With no guest, a workload has the host's memory and swap and no more.
pub fn check_without_guest(workload: &Workload, host: &Facts) -> Result<(), String> {
    let size = match workload {
        Workload::Locality(Locality { size: None, .. }) => None,
        _ => workload.size(),
    };
    let room = host.available_bytes + host.free_swap_bytes;
    need("memory and swap", size.map_or(0, Size::bytes), room)
}

/// Any other kind of guest memory is QEMU's own, and would be merged too.
pub fn merges_bitmaps(guest: &Guest, ram: u64, host: &Facts) -> bool {
    host.ksm && ram >= MERGED_FROM && matches!(guest.memory, Memory::Store { .. })
}

/// Backs a guest of `ram` bytes, or says what the host is short of.
pub fn back(
    job: &Job,
    guest: &Guest,
    ram: u64,
    shadow_paging: bool,
    host: &Facts,
) -> Result<Backing, String> {
    let scaled = |per_tib: u64| (ram / MIB) * (per_tib / MIB);
    let mut reserve = FIXED_RESERVE + host.total_bytes / 32;
    if merges_bitmaps(guest, ram, host) {
        // QEMU writes them all as it starts, while the store is still empty.
        let peak = FIXED_RESERVE + scaled(BITMAPS_PER_TIB);
        need("available memory", peak, host.available_bytes)?;
        reserve += scaled(MERGED_BITMAPS_PER_TIB);
    } else {
        reserve += scaled(BITMAPS_PER_TIB);
    }
    if shadow_paging {
        let rmaps = if host.patched {
            SPARSE_RMAPS_PER_TIB
        } else {
            RMAPS_PER_TIB
        };
        reserve += scaled(rmaps) + shadow_table_bytes(host);
    }
    let need_memory = |bytes| need("available memory", reserve + bytes, host.available_bytes);
    need_memory(2 * MIN_BUDGET)?;
    let budget = host.available_bytes - reserve;
    let swap = host.free_swap_bytes.saturating_sub(SWAP_MARGIN);
    let need_swap_for = |bytes: u64| {
        need("free swap", bytes.saturating_sub(budget), swap)
            .map_err(|shortage| format!("{shortage} ({MORE_SWAP})"))
    };

    match guest.memory {
        Memory::Roomy => need_memory(ram).map(|()| Backing::Roomy),
        Memory::Stock { compression } => {
            if compression != Compression::Off {
                need_memory(scaled(STOCK_STORED_PER_TIB))?;
            }
            need_swap_for(guest_kernel_bytes(ram)).map(|()| Backing::Stock)
        }
        Memory::Store { compression } => {
            let mut config = store::Config {
                size: ram,
                budget,
                spill_limit: swap,
                ..Default::default()
            };
            match compression {
                Compression::Off => {
                    config.flags = store::VERBATIM;
                    need_swap_for(touched(job, ram))?;
                    need_memory(2 * MIN_BUDGET + index_bytes(ram, touched(job, ram)))?;
                }
                Compression::PoolPercent(percent) => {
                    // A guest whose own bookkeeping had to come from swap would barely move.
                    need_memory(2 * MIN_BUDGET + scaled(STORED_PER_TIB))?;
                    let share = host.total_bytes / 100 * u64::from(percent);
                    let index = index_bytes(ram, swap.min(ram)).min(budget / 4);
                    let resident = WORKING_SET.min(budget / 2);
                    config.pool_limit = share.min(budget - resident - index);
                    let room = config.pool_limit + swap;
                    need("pool (--zswap) and swap", scaled(STORED_PER_TIB), room)?;
                }
            }
            Ok(Backing::Store(config))
        }
    }
}

/// The part of a store that never spills: a slot for each frame, and the records of what has.
fn index_bytes(ram: u64, spilled: u64) -> u64 {
    ram / store::FRAME_BYTES * 8 + spilled / 256
}

/// In stock mode a page takes a swap slot however well it compresses. Only zero pages can escape
/// that, when a huge page is split on its way out, so a shortage is not always fatal.
pub fn swap_warning(job: &Job, guest: &Guest, ram: u64, host: &Facts) -> Option<String> {
    matches!(guest.memory, Memory::Stock { .. }).then_some(())?;
    let slots = touched(job, ram).saturating_sub(host.available_bytes);
    let shortage = need("free swap", slots, host.free_swap_bytes).err()?;
    Some(format!(
        "the run may exhaust the host: with a swap slot for each page, {shortage} ({MORE_SWAP})"
    ))
}

/// The guest memory that the run will write to: the workload's, and the kernel's own.
fn touched(job: &Job, ram: u64) -> u64 {
    let workloads = job.warmup.iter().chain([&job.workload]);
    let filled = workloads.map(|workload| workload.size().map_or(ram, |size| size.bytes()));
    ram.min(filled.max().unwrap_or(ram) + guest_kernel_bytes(ram))
}

/// Mostly its `struct page`s.
fn guest_kernel_bytes(ram: u64) -> u64 {
    ram / 64 + 128 * MIB
}

fn need(what: &str, needed: u64, present: u64) -> Result<(), String> {
    if needed <= present {
        return Ok(());
    }
    Err(format!(
        "it needs {} of {what} and the host has {}",
        ByteSize(needed),
        ByteSize(present)
    ))
}
