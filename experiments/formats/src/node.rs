//! A guest's NUMA nodes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::size::{MIB, TIB};

/// Linux's `CONFIG_NODES_SHIFT` is usually 6.
const MOST_NODES: usize = 64;
/// A node is one KVM slot.
const SIZE_LIMIT: u64 = 8 * TIB;
const LOCAL_DISTANCE: u8 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub size: Size,
    /// None for memory alone, as CXL presents it.
    pub cores: u8,
    /// To each node in turn, in ACPI's units. Empty leaves them to the guest's kernel.
    pub distances: Vec<u8>,
}

impl Node {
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
            let fault = if bytes >= SIZE_LIMIT || !bytes.is_multiple_of(2 * MIB) {
                "must be a multiple of 2M, and less than 8T"
            } else if index == 0 && node.cores == 0 {
                "needs a core to boot on"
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
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || "write SIZE:CORES or SIZE:CORES:DISTANCES, as in 1T:0:40,10".to_owned();
        let (size, rest) = text.split_once(':').ok_or_else(malformed)?;
        let (cores, distances) = rest.split_once(':').unwrap_or((rest, ""));
        let number = |text: &str| text.trim().parse().map_err(|_| malformed());
        Ok(Node {
            size: size.parse().map_err(|error| format!("{error}"))?,
            cores: number(cores)?,
            distances: (distances.split_terminator(',').map(number)).collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.size, self.cores)?;
        let separators = [':'].into_iter().chain(std::iter::repeat(','));
        (separators.zip(&self.distances)).try_for_each(|(mark, value)| write!(f, "{mark}{value}"))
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
        for text in ["64G:2", "1T:0:40,10"] {
            assert_eq!(text.parse::<Node>().unwrap().to_string(), text);
        }
        assert_eq!(total("1:2:10,40 3:0:40,10"), Ok((Size::gib(4), 2)));
    }

    #[test]
    fn impossible_machines_are_refused() {
        for (line, cause) in [
            ("4", "SIZE:CORES"),
            ("4:0 4:1", "node 0 needs a core"),
            ("8T:1", "less than 8T"),
            ("4:1:10,20 4:1", "node 1 needs one distance"),
            ("4:1:10,10 4:1:20,10", "node 0 must be at 10"),
        ] {
            assert!(total(line).unwrap_err().contains(cause), "{line}");
        }
    }
}
