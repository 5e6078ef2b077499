//! Simulated annealing of a random netlist's placement, as in PARSEC's canneal.

use anyhow::{Result, ensure};
use fastrand::Rng;

const INPUTS: usize = 5;
const TEMPERATURES: u32 = 100;
const SWAPS_PER_ELEMENT: usize = 2;

type Place = [u32; 2];

struct Netlist {
    places: Vec<Place>,
    inputs: Vec<[u32; INPUTS]>,
    /// Each element's outputs are a run of these, from its start to the next one's.
    outputs: Vec<u32>,
    starts: Vec<usize>,
}

/// Calls `done` before it checks its answer.
pub fn run(elements: u32, done: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut random = Rng::with_seed(0);
    let mut netlist = Netlist::random(elements, &mut random);
    let before = netlist.wire();
    let change = netlist.anneal(&mut random);
    done()?;
    ensure!(
        change < 0 && netlist.wire() == before + change,
        "canneal's wires do not come to the length that it worked out"
    );
    Ok(())
}

impl Netlist {
    fn random(elements: u32, random: &mut Rng) -> Self {
        let side = elements.isqrt();
        let places = Vec::from_iter((0..elements).map(|index| [index % side, index / side]));
        let draw = |_| [(); INPUTS].map(|()| random.u32(..elements));
        let inputs = Vec::from_iter((0..elements).map(draw));

        let mut starts = vec![0; places.len() + 1];
        (inputs.as_flattened().iter()).for_each(|&source| starts[source as usize] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut outputs = vec![0; places.len() * INPUTS];
        for (element, sources) in (0..).zip(&inputs) {
            for &source in sources {
                starts[source as usize] -= 1;
                outputs[starts[source as usize]] = element;
            }
        }
        Self {
            places,
            inputs,
            outputs,
            starts,
        }
    }

    fn wire_from(&self, element: usize, others: &[u32]) -> i64 {
        let [x, y] = self.places[element];
        let places = others.iter().map(|&other| self.places[other as usize]);
        (places.map(|[to_x, to_y]| i64::from(x.abs_diff(to_x) + y.abs_diff(to_y)))).sum()
    }

    fn wire_at(&self, element: usize) -> i64 {
        let outputs = &self.outputs[self.starts[element]..self.starts[element + 1]];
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
                match random.f64() < (-change as f64 / temperature).exp() {
                    true => total += change,
                    false => self.places.swap(a, b),
                }
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_wires_shorten_by_what_the_swaps_add_up_to() {
        for elements in [100, 101, 5000] {
            super::run(elements, || Ok(())).unwrap();
        }
    }
}
