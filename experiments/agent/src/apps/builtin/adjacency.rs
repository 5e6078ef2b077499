//! The edges of a graph, in compressed rows.

pub struct Adjacency {
    /// Where each vertex's neighbours start, and then where the last one's end.
    starts: Vec<usize>,
    neighbours: Vec<u32>,
}

impl Adjacency {
    /// `edges` gives the same pairs of from and to each time, so that they need not be stored.
    pub fn new<I: Iterator<Item = [u32; 2]>>(vertices: usize, edges: impl Fn() -> I) -> Self {
        let mut starts = vec![0; vertices + 1];
        edges().for_each(|[from, _]| starts[from as usize] += 1);
        (1..=vertices).for_each(|vertex| starts[vertex] += starts[vertex - 1]);
        let mut neighbours = vec![0; starts[vertices]];
        for [from, to] in edges() {
            starts[from as usize] -= 1;
            neighbours[starts[from as usize]] = to;
        }
        Self { starts, neighbours }
    }

    pub fn of(&self, vertex: usize) -> &[u32] {
        &self.neighbours[self.starts[vertex]..self.starts[vertex + 1]]
    }
}
