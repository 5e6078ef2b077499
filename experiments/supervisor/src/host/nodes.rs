//! The host's NUMA nodes.

use std::collections::BTreeMap;
use std::fs;

use super::processors::parse_list;
use super::procfs::Stats;

const NODES: &str = "/sys/devices/system/node";

fn read(file: &str) -> String {
    fs::read_to_string(format!("{NODES}/{file}")).unwrap_or_default()
}

/// About how much each node that has memory could give. Linux estimates that only for the whole.
pub fn available_bytes() -> BTreeMap<usize, u64> {
    let available = |node| {
        let meminfo = read(&format!("node{node}/meminfo")).replace(&format!("Node {node} "), "");
        let meminfo = Stats::new("a node's meminfo", meminfo);
        let unused = ["MemFree", "Active(file)", "Inactive(file)"].map(|it| meminfo.or_zero(it));
        (node, unused.iter().sum())
    };
    parse_list(&read("has_memory"))
        .into_iter()
        .map(available)
        .collect()
}

/// The node of each processor.
pub fn of_processors() -> BTreeMap<usize, usize> {
    let processors = |node| {
        let processors = parse_list(&read(&format!("node{node}/cpulist")));
        processors
            .into_iter()
            .map(move |processor| (processor, node))
    };
    parse_list(&read("has_cpu"))
        .into_iter()
        .flat_map(processors)
        .collect()
}
