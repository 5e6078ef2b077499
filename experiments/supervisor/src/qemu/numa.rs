//! QEMU's options for a guest's NUMA nodes, and for ACPI's table of their speeds, the HMAT.

use formats::node::{LOCAL_DISTANCE, Node};

/// What Linux takes the distance between two nodes to be, if the firmware does not say.
const REMOTE_DISTANCE: u8 = 20;
/// Nanoseconds and GiB a second from the nearest cores: about those of DDR5, and of CXL 2.0.
const DRAM: (u16, u16) = (100, 200);
const FAR_MEMORY: (u16, u16) = (250, 50);
const LARGEST_ENTRY: u32 = 65_000;

/// Linux makes a node with no cores a lower tier only if the HMAT says that it is slower.
pub fn has_hmat(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| node.cores == 0)
}

/// The values of `-numa`. The nodes with memory take the backends `ram0` and onwards.
pub fn options(given: &[Node]) -> Vec<String> {
    // Before 9.0, QEMU garbles an HMAT in any other order.
    let order = Node::linux_order(given);
    let renumbered = |&index: &usize| {
        let distances = order
            .iter()
            .filter_map(|&to| given[index].distances.get(to));
        Node {
            distances: distances.copied().collect(),
            ..given[index]
        }
    };
    let nodes: &[Node] = &order.iter().map(renumbered).collect::<Vec<_>>();

    let mut options = Vec::new();
    let mut core = 0;
    for (index, node) in nodes.iter().enumerate() {
        let mut option = format!("node,nodeid={index}");
        if node.has_memory() {
            let backend = given[..order[index]]
                .iter()
                .filter(|it| it.has_memory())
                .count();
            option += &format!(",memdev=ram{backend}");
        }
        if node.cores > 0 {
            let end = core + u32::from(node.cores);
            option += &format!(",cpus={core}-{}", end - 1);
            core = end;
        } else {
            option += &format!(",initiator={}", nearest_initiator(nodes, index));
        }
        options.push(option);
    }
    for (from, node) in nodes.iter().enumerate() {
        for (to, distance) in node.distances.iter().enumerate() {
            options.push(format!("dist,src={from},dst={to},val={distance}"));
        }
    }
    if has_hmat(nodes) {
        for from in initiators(nodes) {
            options.extend((0..nodes.len()).flat_map(|to| speeds(nodes, from, to)));
        }
    }
    options
}

/// Memory is slower from further away, in proportion to the distance.
fn speeds(nodes: &[Node], from: usize, to: usize) -> [String; 2] {
    let node = &nodes[to];
    let usual = if node.cores > 0 { DRAM } else { FAR_MEMORY };
    let least = u32::from(distance(nodes, nearest_initiator(nodes, to), to));
    let distance = u32::from(distance(nodes, from, to));
    let latency = u32::from(node.latency_ns.unwrap_or(usual.0)) * distance / least;
    let bandwidth = u32::from(node.bandwidth_gib.unwrap_or(usual.1)) * least / distance;
    let entry = format!("hmat-lb,initiator={from},target={to},hierarchy=memory,data-type=access");
    [
        format!("{entry}-latency,latency={}", latency.min(LARGEST_ENTRY)),
        format!("{entry}-bandwidth,bandwidth={}G", bandwidth.max(1)),
    ]
}

fn initiators(nodes: &[Node]) -> impl Iterator<Item = usize> {
    (0..nodes.len()).filter(|&index| nodes[index].cores > 0)
}

fn nearest_initiator(nodes: &[Node], to: usize) -> usize {
    let nearest = initiators(nodes).min_by_key(|&from| distance(nodes, from, to));
    nearest.expect("the first node has a core")
}

fn distance(nodes: &[Node], from: usize, to: usize) -> u8 {
    let usual = if from == to {
        LOCAL_DISTANCE
    } else {
        REMOTE_DISTANCE
    };
    nodes[from].distances.get(to).copied().unwrap_or(usual)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(nodes: &str) -> String {
        let nodes: Vec<Node> = nodes.split(' ').map(|node| node.parse().unwrap()).collect();
        options(&nodes).join(" ")
    }

    #[test]
    fn a_node_without_memory_takes_no_backend() {
        assert_eq!(
            line("1:1 0:2 1:1"),
            "node,nodeid=0,memdev=ram0,cpus=0-0 node,nodeid=1,cpus=1-2 node,nodeid=2,memdev=ram1,cpus=3-3"
        );
    }

    #[test]
    fn nodes_with_cores_come_first_and_keep_their_memory_and_distances() {
        let line = line("1:1:10,40,21 8:0:40,10,50 2:1:21,50,10");
        for wanted in [
            "node,nodeid=1,memdev=ram2,cpus=1-1",
            "node,nodeid=2,memdev=ram1,initiator=0",
            "dist,src=0,dst=1,val=21",
            "dist,src=1,dst=2,val=50",
        ] {
            assert!(line.contains(wanted), "{line}");
        }
    }

    #[test]
    fn far_memory_is_as_fast_as_asked_from_its_nearest_cores() {
        let line = line("1:1:10,20,60 1:1:20,10,30 8:0:60,30,10:400ns");
        let entry = |from| format!("initiator={from},target=2,hierarchy=memory,data-type=access");
        for wanted in [
            "memdev=ram2,initiator=1".to_owned(),
            entry(1) + "-latency,latency=400",
            entry(0) + "-latency,latency=800",
            entry(0) + "-bandwidth,bandwidth=25G",
        ] {
            assert!(line.contains(&wanted), "{line}");
        }
    }
}
