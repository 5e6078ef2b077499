//! Which of the host's processors vCPUs should have.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

const CPUS: &str = "/sys/devices/system/cpu";
/// Only a hybrid Intel processor has this list, of its efficiency cores.
const EFFICIENCY_CORES: &str = "/sys/devices/cpu_atom/cpus";

/// Keeps this thread and all that it starts off processor 0, if there is another.
///
/// Whenever a processor of QEMU's emulator restores its FPU, `cpu_clear_ignne` rewrites the flags
/// of processor 0 with no lock. That can undo the switch of nested paging at a VM entry or exit
/// there, and the guest or the host then triple-faults.
pub fn avoid_first() -> Result<()> {
    let mut allowed = sched_getaffinity(None)?;
    allowed.unset(0);
    if allowed.count() > 0 {
        sched_setaffinity(None, &allowed)?;
    }
    Ok(())
}

/// Keeps idle processors out of deep sleep for as long as the file is open. A processor that
/// slept while its vCPU waited would lose its caches, and the guest would pay to refill them.
pub fn forbid_deep_sleep() -> Result<File> {
    const REQUEST: &str = "/dev/cpu_dma_latency";
    /// The time to wake from C1.
    const MICROSECONDS: i32 = 2;

    let mut request = File::options().write(true).open(REQUEST).context(REQUEST)?;
    request.write_all(&MICROSECONDS.to_ne_bytes())?;
    Ok(request)
}

/// Keeps a thread on one processor. `None` is this thread, and those that it starts.
pub fn pin(thread: Option<Pid>, processor: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(processor);
    Ok(sched_setaffinity(thread, &only)?)
}

/// A processor for each vCPU, or for as many as there are. `wishes` has the node that each is bound to.
pub fn choose(wishes: &[Option<usize>]) -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let read = |path: &str| parse_list(&fs::read_to_string(path).unwrap_or_default());
    let siblings = |cpu| read(&format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"));
    let nodes = super::nodes::of_processors();
    let ranked = rank(allowed.collect(), &read(EFFICIENCY_CORES), siblings, &nodes);
    Ok(deal(ranked, wishes, &nodes))
}

/// Performance cores come first, and one thread of each before any second, a node at a time. Equals
/// go from the top, since interrupts and housekeeping favour processor 0.
fn rank(
    mut cpus: Vec<usize>,
    efficient: &[usize],
    siblings: impl Fn(usize) -> Vec<usize>,
    nodes: &BTreeMap<usize, usize>,
) -> Vec<usize> {
    cpus.sort_by_cached_key(|&cpu| {
        let thread = siblings(cpu).iter().filter(|&&other| other > cpu).count();
        (
            efficient.contains(&cpu),
            thread,
            Reverse((nodes.get(&cpu), cpu)),
        )
    });
    cpus
}

/// Those with a wish choose first.
fn deal(
    mut ranked: Vec<usize>,
    wishes: &[Option<usize>],
    nodes: &BTreeMap<usize, usize>,
) -> Vec<usize> {
    let grant = |wish: &Option<usize>| {
        let place = ranked
            .iter()
            .position(|cpu| wish.is_some() && nodes.get(cpu) == wish.as_ref());
        place.map(|place| ranked.remove(place))
    };
    let granted: Vec<_> = wishes.iter().map(grant).collect();
    let mut rest = ranked.into_iter();
    granted
        .into_iter()
        .filter_map(|cpu| cpu.or_else(|| rest.next()))
        .collect()
}

/// Reads a list such as `0-3,8`.
pub(super) fn parse_list(text: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hybrid_processor_gives_its_fast_cores_first() {
        let siblings = |cpu| parse_list(["0-1", "0-1", "2,3\n", "2,3", "4", "5"][cpu]);
        let ranked = rank(
            (0..6).collect(),
            &parse_list("4-5\n"),
            siblings,
            &BTreeMap::new(),
        );
        assert_eq!(ranked, [3, 1, 2, 0, 5, 4]);
    }

    #[test]
    fn vcpus_share_a_socket_unless_they_are_bound_to_another() {
        let nodes = (0..6).map(|cpu| (cpu, cpu % 2)).collect();
        let ranked = rank((0..6).collect(), &[], |cpu| vec![cpu], &nodes);
        assert_eq!(deal(ranked.clone(), &[None; 3], &nodes), [5, 3, 1]);
        assert_eq!(deal(ranked, &[None, Some(0), Some(1)], &nodes), [3, 4, 5]);
    }
}
