//! A guest's NUMA nodes, and the memory that can be added to them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::size::{GIB, MIB, TIB};

/// Linux's `CONFIG_NODES_SHIFT` is usually 6.
const MOST_NODES: usize = 64;
const MOST_DIMMS: usize = 64;
/// A node or a DIMM is one KVM slot.
const SIZE_LIMIT: u64 = 8 * TIB;
/// Linux adds memory in blocks of up to this size.
const LARGEST_BLOCK: u64 = 2 * GIB;
pub const LOCAL_DISTANCE: u8 = 10;
const NO_MEMORY: Size = Size::mib(0);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Zero for cores alone.
    pub size: Size,
    /// Zero for memory alone, as CXL presents it.
    pub cores: u8,
    /// To each node in turn, in ACPI's units. Empty leaves them to the guest's kernel.
    pub distances: Vec<u8>,
    /// What the firmware says of the memory, in place of the usual figures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_gib: Option<u16>,
    /// The host's node that has its memory, and its cores if that has enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_node: Option<u8>,
}

impl Node {
    pub fn has_memory(&self) -> bool {
        self.size != NO_MEMORY
    }

    /// The index in `nodes` of Linux's node 0, node 1 and so on. It numbers those with cores first.
    pub fn linux_order(nodes: &[Node]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_by_key(|&index| nodes[index].cores == 0);
        order
    }

    /// The total size and cores, if `nodes` make a machine.
    pub fn total(nodes: &[Node]) -> Result<(Size, u32), String> {
        if nodes.len() > MOST_NODES {
            return Err(format!("a guest has at most {MOST_NODES} nodes"));
        }
        let has_distances = nodes.iter().any(|node| !node.distances.is_empty());
        for (index, node) in nodes.iter().enumerate() {
            let bytes = node.size.bytes();
            let is_sound = |(to, &distance): (usize, &u8)| {
                if to == index {
                    distance == LOCAL_DISTANCE
                } else {
                    LOCAL_DISTANCE < distance && distance < u8::MAX
                }
            };
            let has_speed = node.latency_ns.or(node.bandwidth_gib).is_some();
            let fault = if bytes >= SIZE_LIMIT || !bytes.is_multiple_of(2 * MIB) {
                "must be a multiple of 2M, and less than 8T"
            } else if index == 0 && node.cores == 0 {
                "needs a core to boot on"
            } else if node.cores == 0 && !node.has_memory() {
                "needs cores or memory"
            } else if !node.has_memory() && nodes.iter().any(|other| other.cores == 0) {
                // Before 9.0, QEMU then writes an HMAT that Linux ignores, leaving one tier.
                "has no memory, which cannot be had beside a node with no cores; give it 128M"
            } else if has_speed && node.cores > 0 {
                "has cores, and only a node without any takes a latency or a bandwidth"
            } else if has_distances && node.distances.len() != nodes.len() {
                "needs one distance to each node, since a node has some"
            } else if !node.distances.iter().enumerate().all(is_sound) {
                "must be at 10 from itself, and at 11 to 254 from the others"
            } else {
                continue;
            };
            return Err(format!("node {index} {fault}"));
        }
        let mib = nodes.iter().map(|node| node.size.bytes() / MIB).sum();
        let cores = nodes.iter().map(|node| u32::from(node.cores)).sum();
        Ok((Size::mib(mib), cores))
    }

    /// The same nodes in the same proportions, with about `total` between them.
    pub fn resized(nodes: &[Node], total: Size) -> Vec<Node> {
        let frames = |size: Size| size.bytes() / (2 * MIB);
        let before: u64 = nodes.iter().map(|node| frames(node.size)).sum();
        let resize = |node: &Node| Node {
            size: Size::mib(frames(node.size) * frames(total) / before.max(1) * 2),
            ..node.clone()
        };
        nodes.iter().map(resize).collect()
    }

    pub fn parse_size(text: &str) -> Result<Size, String> {
        if text.trim_end_matches(char::is_alphabetic).trim() == "0" {
            return Ok(NO_MEMORY);
        }
        text.parse().map_err(|error| format!("{error}"))
    }

    pub fn parse_latency(text: &str) -> Result<u16, String> {
        amount(text, &["ns"]).ok_or("write a latency from 1ns to 65000ns".into())
    }

    pub fn parse_bandwidth(text: &str) -> Result<u16, String> {
        amount(text, &["gib/s", "gb/s", "g/s"])
            .ok_or("write a bandwidth from 1GiB/s to 65000GiB/s".into())
    }
}

/// A whole number and one of `units`, within what ACPI's table of speeds can hold.
fn amount(text: &str, units: &[&str]) -> Option<u16> {
    let text = text.trim().to_lowercase();
    let number = units.iter().find_map(|unit| text.strip_suffix(unit))?;
    let number = number.trim().parse().ok()?;
    (1..=65_000).contains(&number).then_some(number)
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || {
            "write SIZE:CORES, then any of :DISTANCES, :LATENCY, :BANDWIDTH and :host=NODE, as in \
             1T:0:40,10:250ns:50GiB/s:host=1"
                .to_owned()
        };
        let number = |text: &str| text.trim().parse().map_err(|_| malformed());
        let mut fields = text.split(':').map(str::trim);
        let (size, cores) = fields.next().zip(fields.next()).ok_or_else(malformed)?;
        let mut node = Node {
            size: Node::parse_size(size)?,
            cores: number(cores)?,
            distances: Vec::new(),
            latency_ns: None,
            bandwidth_gib: None,
            host_node: None,
        };
        for field in fields {
            let is_repeated = if let Some(id) = field.to_lowercase().strip_prefix("host=") {
                node.host_node.replace(number(id)?).is_some()
            } else if field.contains('/') {
                node.bandwidth_gib
                    .replace(Node::parse_bandwidth(field)?)
                    .is_some()
            } else if field.ends_with(['s', 'S']) {
                node.latency_ns
                    .replace(Node::parse_latency(field)?)
                    .is_some()
            } else {
                let distances: Result<_, _> = field.split_terminator(',').map(number).collect();
                !std::mem::replace(&mut node.distances, distances?).is_empty()
            };
            if is_repeated {
                return Err(malformed());
            }
        }
        Ok(node)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.size, self.cores)?;
        let separators = [':'].into_iter().chain(std::iter::repeat(','));
        for (separator, distance) in separators.zip(&self.distances) {
            write!(f, "{separator}{distance}")?;
        }
        self.latency_ns.map_or(Ok(()), |ns| write!(f, ":{ns}ns"))?;
        self.bandwidth_gib
            .map_or(Ok(()), |gib| write!(f, ":{gib}GiB/s"))?;
        self.host_node.map_or(Ok(()), |id| write!(f, ":host={id}"))
    }
}

/// Memory that is not in the guest until it is plugged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimm {
    pub size: Size,
    pub node: u8,
}

impl Dimm {
    /// Refuses `dimms` that do not suit a guest with `nodes`.
    pub fn check(dimms: &[Dimm], nodes: &[Node]) -> Result<(), String> {
        if dimms.len() > MOST_DIMMS {
            return Err(format!("a guest has at most {MOST_DIMMS} DIMMs"));
        }
        let is_astray = |dimm: &&Dimm| usize::from(dimm.node) >= nodes.len().max(1);
        match dimms.iter().find(is_astray) {
            Some(Dimm { node, .. }) => {
                Err(format!("a DIMM is for node {node}; add it with --node"))
            }
            None => Ok(()),
        }
    }
}

impl FromStr for Dimm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (size, node) = text.split_once(':').unwrap_or((text, "0"));
        let size: Size = size.parse().map_err(|error| format!("{error}"))?;
        if size.bytes() >= SIZE_LIMIT || !size.bytes().is_multiple_of(LARGEST_BLOCK) {
            return Err("a DIMM must be a multiple of 2G, and less than 8T".into());
        }
        let node = node.trim().parse();
        let node = node.map_err(|_| "write SIZE or SIZE:NODE, as in 64G:1")?;
        Ok(Dimm { size, node })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(line: &str) -> Result<(Size, u32), String> {
        let nodes = line.split(' ').map(str::parse);
        Node::total(&nodes.collect::<Result<Vec<_>, _>>()?)
    }

    #[test]
    fn nodes_read_back_and_add_up() {
        for text in ["64G:2", "1T:0:40,10", "1T:0:40,10:250ns:50GiB/s:host=1"] {
            assert_eq!(text.parse::<Node>().unwrap().to_string(), text);
        }
        assert_eq!(total("1:2:10,40 3:0:40,10"), Ok((Size::gib(4), 2)));
        assert_eq!(total("1:1 0:2 0G:1"), Ok((Size::gib(1), 4)));
        assert_eq!(
            "1t: 0 :50 GB/S:250 NS".parse(),
            "1T:0:250ns:50GiB/s".parse::<Node>()
        );
    }

    #[test]
    fn impossible_machines_are_refused() {
        for (line, cause) in [
            ("4", "SIZE:CORES"),
            ("4:0 4:1", "node 0 needs a core"),
            ("4:1 0:0", "node 1 needs cores or memory"),
            ("4:1 0:1 8:0", "node 1 has no memory"),
            ("4:1:80ns", "only a node without any"),
            ("4:1 4:0:1us", "from 1ns"),
            ("4:1 4:0:90ns:80ns", "SIZE:CORES"),
            ("8T:1", "less than 8T"),
            ("4:1:10,20 4:1", "node 1 needs one distance"),
            ("4:1:10,10 4:1:20,10", "node 0 must be at 10"),
        ] {
            assert!(total(line).unwrap_err().contains(cause), "{line}");
        }
    }
}
