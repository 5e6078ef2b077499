//! Simulated annealing of a random netlist's placement, as in PARSEC's canneal.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::Benchmark;
use super::adjacency::Adjacency;

const INPUTS: usize = 5;
const TEMPERATURES: u32 = 100;
const SWAPS_PER_ELEMENT: usize = 2;

type Place = [u32; 2];

pub struct Netlist {
    places: Vec<Place>,
    inputs: Vec<[u32; INPUTS]>,
    outputs: Adjacency,
    /// As the netlist left it, so that each pass makes the same swaps.
    random: Rng,
    /// How much longer the last pass made the wires.
    change: i64,
}

/// Where the elements are before annealing: in rows of a square.
fn first_places(elements: usize) -> impl Iterator<Item = Place> {
    let side = u32::try_from(elements.isqrt()).expect("there are under 2^32 elements");
    (0..)
        .take(elements)
        .map(move |index| [index % side, index / side])
}

impl Benchmark for Netlist {
    fn pass(&mut self) -> Result<u64> {
        self.reset();
        self.change = self.anneal(&mut self.random.clone());
        Ok((self.places.len() * SWAPS_PER_ELEMENT) as u64)
    }

    fn check(&mut self) -> Result<()> {
        let after = self.wire();
        self.reset();
        ensure!(
            self.change < 0 && after == self.wire() + self.change,
            "canneal's wires do not come to the length that it worked out"
        );
        Ok(())
    }
}

impl Netlist {
    pub fn random(elements: u32) -> Self {
        let mut random = Rng::with_seed(0);
        let places: Vec<_> = first_places(elements as usize).collect();
        let draw = |_| [(); INPUTS].map(|()| random.u32(..elements));
        let inputs: Vec<_> = (0..elements).map(draw).collect();

        let wires = || {
            (0..)
                .zip(&inputs)
                .flat_map(|(to, sources)| sources.map(|from| [from, to]))
        };
        let outputs = Adjacency::new(places.len(), wires);
        Self {
            places,
            inputs,
            outputs,
            random,
            change: 0,
        }
    }

    fn reset(&mut self) {
        let places = first_places(self.places.len());
        self.places.clear();
        self.places.extend(places);
    }

    fn wire_from(&self, element: usize, others: &[u32]) -> i64 {
        let [x, y] = self.places[element];
        let places = others.iter().map(|&other| self.places[other as usize]);
        (places.map(|[to_x, to_y]| i64::from(x.abs_diff(to_x) + y.abs_diff(to_y)))).sum()
    }

    fn wire_at(&self, element: usize) -> i64 {
        let outputs = self.outputs.of(element);
        self.wire_from(element, &self.inputs[element]) + self.wire_from(element, outputs)
    }

    fn wire(&self) -> i64 {
        let inputs = self.inputs.iter().enumerate();
        (inputs.map(|(element, sources)| self.wire_from(element, sources))).sum()
    }

    /// Returns how much longer the wires have become.
    fn anneal(&mut self, random: &mut Rng) -> i64 {
        let count = self.places.len();
        let (mut temperature, mut total) = (count.isqrt() as f64, 0);
        for _ in 0..TEMPERATURES {
            temperature /= 1.5;
            for _ in 0..(count * SWAPS_PER_ELEMENT).div_ceil(TEMPERATURES as usize) {
                let (a, b) = (random.usize(..count), random.usize(..count));
                let before = self.wire_at(a) + self.wire_at(b);
                self.places.swap(a, b);
                let change = self.wire_at(a) + self.wire_at(b) - before;
                if random.f64() < (-change as f64 / temperature).exp() {
                    total += change
                } else {
                    self.places.swap(a, b)
                }
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wires_shorten_by_what_the_swaps_add_up_to() {
        for elements in [100, 101, 5000] {
            let mut netlist = Netlist::random(elements);
            netlist.pass().unwrap();
            let first = netlist.change;
            netlist.pass().unwrap();
            assert_eq!(netlist.change, first);
            netlist.check().unwrap();
        }
    }
}
