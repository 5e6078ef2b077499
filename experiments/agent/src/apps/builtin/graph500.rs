//! Graph500's search: breadth first, over a Kronecker graph with 16 edges for each vertex.

use anyhow::{Result, ensure};
use formats::Size;

use super::Benchmark;
use super::adjacency::Adjacency;

const EDGE_FACTOR: usize = 16;
/// A vertex's edges both ways, its place among them, its parent and its place in the queue.
const VERTEX_BYTES: u64 = 2 * EDGE_FACTOR as u64 * 4 + 8 + 4 + 4;
const UNREACHED: u32 = u32::MAX;

pub struct Graph {
    neighbours: Adjacency,
    parents: Vec<u32>,
    /// The vertices in the order in which they were reached.
    queue: Vec<u32>,
}

/// The same edges each time, so that they need not be stored twice.
fn edges(scale: u32) -> impl Iterator<Item = [u32; 2]> {
    let mut random = fastrand::Rng::with_seed(0);
    // Otherwise the vertices with the most edges would be next to each other.
    let scramble =
        move |vertex: u32| vertex.wrapping_mul(0x9e37_79b1).reverse_bits() >> (32 - scale);
    (0..EDGE_FACTOR << scale).map(move |_| {
        let ends = (0..scale).fold([0, 0], |[from, to], _| {
            let [down, right] = match random.u8(..100) {
                0..57 => [0, 0],
                57..76 => [0, 1],
                76..95 => [1, 0],
                _ => [1, 1],
            };
            [from * 2 + down, to * 2 + right]
        });
        ends.map(scramble)
    })
}

impl Graph {
    pub fn new(size: Size) -> Result<Self> {
        let scale = (size.bytes() / VERTEX_BYTES).ilog2();
        ensure!(
            scale < 32,
            "a graph of {size} has too many vertices; try 512G"
        );
        let vertices = 1 << scale;

        let both_ways = || edges(scale).flat_map(|[a, b]| [[a, b], [b, a]]);
        let mut graph = Self {
            neighbours: Adjacency::new(vertices, both_ways),
            parents: vec![UNREACHED; vertices],
            queue: Vec::with_capacity(vertices),
        };
        graph.search();
        Ok(graph)
    }

    /// From vertex 0, which has the most edges. Returns how many edges it went along.
    fn search(&mut self) -> u64 {
        self.parents.fill(UNREACHED);
        self.parents[0] = 0;
        self.queue.clear();
        self.queue.push(0);
        let (mut done, mut ends) = (0, 0);
        while let Some(&vertex) = self.queue.get(done) {
            for &neighbour in self.neighbours.of(vertex as usize) {
                if self.parents[neighbour as usize] == UNREACHED {
                    self.parents[neighbour as usize] = vertex;
                    self.queue.push(neighbour);
                }
                ends += 1;
            }
            done += 1;
        }
        ends / 2
    }
}

impl Benchmark for Graph {
    fn pass(&mut self) -> Result<u64> {
        Ok(self.search())
    }

    /// The benchmark's own rules: parents are neighbours, and no edge spans two levels.
    fn check(&mut self) -> Result<()> {
        let mut levels = vec![None; self.parents.len()];
        levels[0] = Some(0u32);
        for &vertex in &self.queue[1..] {
            let parent = self.parents[vertex as usize];
            let is_neighbour = self.neighbours.of(vertex as usize).contains(&parent);
            ensure!(is_neighbour, "vertex {vertex} has no edge to its parent");
            levels[vertex as usize] = levels[parent as usize].map(|level| level + 1);
        }
        for &vertex in &self.queue {
            for &neighbour in self.neighbours.of(vertex as usize) {
                let both = levels[vertex as usize].zip(levels[neighbour as usize]);
                ensure!(
                    both.is_some_and(|(ours, theirs)| ours.abs_diff(theirs) <= 1),
                    "the search has missed the edge from {vertex} to {neighbour}"
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_reaches_most_vertices_and_a_wrong_one_is_noticed() {
        let mut graph = Graph::new(Size::mib(1)).unwrap();
        graph.check().unwrap();
        assert!(graph.queue.len() > graph.parents.len() / 2);
        graph.queue.pop();
        assert!(graph.check().is_err());
    }
}
