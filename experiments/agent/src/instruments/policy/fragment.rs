//! Breaks up free memory, by keeping one small page of each huge one.

use anyhow::Result;
use formats::sysfs::THP;
use formats::{kernel, policy};
use rustix::mm::Advice;

use crate::memory::{self, HUGE_PAGE_BYTES, Mapping, PAGE_BYTES, advise};
use crate::procfs::{self, Stats};
use crate::sink::Sink;

const HUGE_ORDER: usize = 9;
const PROGRESS_CHUNKS: u64 = 32;

/// Memory stays fragmented for as long as the mapping lasts, unless the kernel compacts it.
pub fn free_memory(percent: u8, sink: &mut Sink) -> Result<Mapping> {
    let chunk_bytes = HUGE_PAGE_BYTES as u64;
    let free = Stats::meminfo()?.get("MemFree")? / 100 * 99;
    let bytes = (free / 100 * u64::from(percent) / chunk_bytes).max(1) * chunk_bytes;
    let mut mapping = Mapping::new(bytes, false)?;

    // A huge page is one fault in place of 512, and its pages are sure to be neighbours. Making
    // room for one would undo the work.
    let settings = [("enabled", "always"), ("defrag", "never")];
    let before = settings.map(|(name, value)| swap_choice(name, value));
    for (done, chunk) in (0u64..).zip(mapping.bytes().chunks_mut(HUGE_PAGE_BYTES)) {
        if done.is_multiple_of(PROGRESS_CHUNKS) {
            sink.progress(done * chunk_bytes, bytes)?;
        }
        let (freed, kept) = chunk.split_at_mut(HUGE_PAGE_BYTES - PAGE_BYTES);
        // The kernel frees a page of zeros when it splits a huge one.
        memory::store(kept, 1);
        advise(freed, Advice::LinuxDontNeed)?;
        // This advice has the huge page split now, and not when memory runs short.
        advise(kept, Advice::LinuxCold)?;
    }
    advise(mapping.bytes(), Advice::LinuxNoHugepage)?;
    for ((name, _), value) in settings.iter().zip(before) {
        swap_choice(name, &value?)?;
    }

    let share = fragmented_share(&procfs::read("/proc/buddyinfo")?)?;
    sink.append("precondition.frag", [share])?;
    sink.fact("fragmented_share", share)?;
    let shuffle = procfs::read("/sys/module/page_alloc/parameters/shuffle");
    sink.fact(policy::SHUFFLED, shuffle.is_ok_and(|it| it.trim() == "Y"))?;
    Ok(mapping)
}

/// Changes a setting of huge pages, and returns its earlier value.
fn swap_choice(name: &str, value: &str) -> Result<String> {
    let path = format!("{THP}/{name}");
    let before = kernel::setting_value(&procfs::read(&path)?).into();
    procfs::set(&path, value).map(|()| before)
}

/// Of the free pages in the Normal zones, or in DMA32 if there are none, those in small blocks.
fn fragmented_share(buddyinfo: &str) -> Result<f64> {
    let zone = if buddyinfo.contains("Normal") {
        "Normal"
    } else {
        "DMA32"
    };
    let (mut small, mut all) = (0, 0);
    for (_, counts) in buddyinfo.lines().filter_map(|line| line.split_once(zone)) {
        for (order, count) in counts.split_whitespace().enumerate() {
            let pages = count.parse::<u64>()? << order;
            small += pages * u64::from(order < HUGE_ORDER);
            all += pages;
        }
    }
    Ok(small as f64 / all.max(1) as f64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_highest_zone_counts() {
        let low = "Node 0, zone    DMA32  0 0 0 0 0 0 0 0 1 0 0\n";
        let high = "Node 0, zone   Normal  0 0 0 0 0 0 0 0 2 1 1\n";
        assert_eq!(super::fragmented_share(low).unwrap(), 1.0);
        assert_eq!(
            super::fragmented_share(&[low, high].concat()).unwrap(),
            0.25
        );
    }
}
