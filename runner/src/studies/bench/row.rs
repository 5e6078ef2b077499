//! What a benchmark is made of: runs, and figures that are computed from them.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result};
use derive_more::Display;
use formats::Size;
use formats::event::Phase;
use formats::size::{GIB, MIB};
use plotting::Run;
use serde::Serialize;

use crate::exp::Experiment;
use crate::exp::exp00000::{Fill, Filling};
use crate::lab::Shape;
use crate::spec::{GuestArgs, KernelChoice, Options, RunSpec};

/// One of the rows that `--only` names.
pub struct Benchmark {
    pub name: String,
    /// Whether it is left to `--full`.
    pub is_large: bool,
    /// Whether its figures are times, which vary from run to run.
    pub repeats: bool,
    pub cases: Vec<LabRun>,
    /// Those of the cases that are meant to go wrong, so that their marks say nothing of the row.
    pub controls: Range<usize>,
    pub measures: Vec<Measure>,
}

/// One run, and the lab that it was sized for.
#[derive(Clone)]
pub struct LabRun {
    pub lab: Shape,
    pub spec: RunSpec,
}

/// Makes the cases for one lab, or for a given host in its place.
#[derive(Clone, Default)]
pub struct Setting {
    pub lab: Shape,
    /// The memory of the given host, if there is one.
    pub host_bytes: Option<u64>,
    pub options: Options,
}

pub struct Measure {
    pub label: &'static str,
    pub target: Option<Bound>,
    pub formula: Formula,
}

/// Is given a benchmark's runs, in the order of its cases.
pub type Formula = Box<dyn Fn(&[&Run]) -> Result<f64>>;
/// Something that one run tells.
pub type Number = fn(&Run) -> Result<f64>;

#[derive(Clone, Copy, Debug, Display, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    #[display("at most {_0}")]
    AtMost(f64),
    #[display("at least {_0}")]
    AtLeast(f64),
    /// Either side of zero.
    #[display("within {_0}")]
    Within(f64),
}

impl Benchmark {
    pub fn new(name: &str, cases: &[&LabRun]) -> Self {
        Self {
            name: name.into(),
            is_large: false,
            repeats: false,
            cases: cases.iter().copied().cloned().collect(),
            controls: 0..0,
            measures: Vec::new(),
        }
    }

    pub fn with_controls(mut self, cases: Range<usize>) -> Self {
        self.controls = cases;
        self
    }

    pub fn large(mut self) -> Self {
        self.is_large = true;
        self
    }

    pub fn repeated(mut self) -> Self {
        self.repeats = true;
        self
    }

    pub fn measure(mut self, label: &'static str, formula: Formula) -> Self {
        self.measures.push(Measure {
            label,
            target: None,
            formula,
        });
        self
    }

    /// A measure with the host's time hidden, and the same with it shown.
    pub fn twins(self, label: &'static str, target: Bound, [hidden, shown]: [Formula; 2]) -> Self {
        let row = self.measure(label, hidden).target(target);
        row.measure("  not hidden", shown)
    }

    /// Sets the target of the last measure.
    pub fn target(mut self, bound: Bound) -> Self {
        self.measures.last_mut().expect("it has a measure").target = Some(bound);
        self
    }
}

/// The number of the run at this index.
pub fn of(run: usize, number: Number) -> Formula {
    Box::new(move |runs| number(runs[run]))
}

pub fn ratio(run: usize, reference: usize, number: Number) -> Formula {
    Box::new(move |runs| Ok(number(runs[run])? / number(runs[reference])?))
}

pub fn over(run: usize, reference: usize, number: Number) -> Formula {
    Box::new(move |runs| Ok(percent_over(number(runs[run])?, number(runs[reference])?)))
}

pub fn percent_over(value: f64, reference: f64) -> f64 {
    (value / reference - 1.0) * 100.0
}

impl Setting {
    pub fn in_lab(&self, memory: Size) -> Self {
        let mut setting = self.clone();
        setting.lab.memory = memory;
        setting
    }

    pub fn with(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut setting = self.clone();
        change(&mut setting.options);
        setting
    }

    pub fn with_kernel(&self, name: &str) -> Result<Self> {
        let kernel = KernelChoice::named(name)?;
        Ok(self.with(|options| options.guest.kernel = Some(kernel)))
    }

    /// A size that is as large beside the given host as `size` is beside the lab.
    pub fn size(&self, size: Size) -> Size {
        let lab_mib = self.lab.memory.bytes() / MIB;
        // A host reports a little less memory than it was built with.
        let host_mib = (self.host_bytes).map_or(lab_mib, |it| (it / MIB).next_multiple_of(512));
        Size::mib(size.bytes() / MIB * host_mib / lab_mib)
    }

    pub fn guest(&self, size: Size, cores: u32) -> GuestArgs {
        GuestArgs::new(self.size(size), cores)
    }

    /// Fills `gib` of a guest, or all that it has.
    pub fn fill(&self, vm_size: Size, cores: u32, filling: Filling, gib: Option<u64>) -> Fill {
        let size = gib.map(|gib| self.size(Size::gib(gib)));
        Fill::new(self.guest(vm_size, cores), filling, size)
    }

    pub fn case(&self, experiment: &impl Experiment) -> Result<LabRun> {
        let (lab, spec) = (self.lab, experiment.spec(&self.options)?);
        Ok(LabRun { lab, spec })
    }
}

impl LabRun {
    /// Makes it a case of its own, by recording how it differs.
    pub fn apart(mut self, difference: impl Serialize) -> Result<Self> {
        self.spec = self.spec.record(difference)?;
        Ok(self)
    }
}

impl PartialEq for LabRun {
    fn eq(&self, other: &Self) -> bool {
        (self.lab, &self.spec.params) == (other.lab, &other.spec.params)
    }
}

impl Bound {
    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::AtLeast(limit) => value >= limit,
            Self::Within(limit) => value.abs() <= limit,
        }
    }
}

/// Each case once, with the most repeats that any row wants of it. Those of one lab are together,
/// since changing labs takes a reboot.
pub fn distinct_cases(rows: &[Benchmark], repeats: u16) -> Vec<(&LabRun, u16)> {
    let mut cases: Vec<(&LabRun, u16)> = Vec::new();
    for row in rows {
        let repeats = if row.repeats { repeats } else { 1 };
        for case in &row.cases {
            if let Some((_, most)) = cases.iter_mut().find(|(other, _)| *other == case) {
                *most = repeats.max(*most);
            } else {
                let last_alike = cases.iter().rposition(|(other, _)| other.lab == case.lab);
                let place = last_alike.map_or(cases.len(), |index| index + 1);
                cases.insert(place, (case, repeats));
            }
        }
    }
    cases
}

/// A number that the workload reported.
pub fn fact(run: &Run, name: &str) -> Result<f64> {
    run.fact(name)
        .with_context(|| format!("the run {} reports no {name}", run.stem()))
}

pub fn filled_gib(run: &Run) -> Result<f64> {
    Ok(fact(run, "filled_bytes")? / GIB as f64)
}

pub fn seconds_per_gib(run: &Run) -> Result<f64> {
    Ok(run.summary()?.wall_seconds / filled_gib(run)?)
}

/// The boot, on the host's clock.
pub fn start_seconds(run: &Run) -> Result<f64> {
    let phases = fs::read_to_string(run.file("time"))?;
    let time = phases
        .lines()
        .find_map(|line| line.strip_prefix(Phase::Boot.label())?.strip_prefix(": "));
    Ok(humantime::parse_duration(time.context("the run did not boot")?)?.as_secs_f64())
}

pub fn slowdown(run: &Run) -> Result<f64> {
    (run.summary()?.slowdown()).context("the guest's clock did not run")
}

pub fn uncertain_percent(run: &Run) -> Result<f64> {
    Ok(run.summary()?.fidelity.uncertain_share * 100.0)
}

pub fn overcommitment(run: &Run) -> Result<f64> {
    Ok(run.summary()?.guest_bytes as f64 / run.summary()?.host_bytes as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_grow_with_a_given_host() {
        let terabyte = |host_mib: Option<u64>| {
            let (lab, options) = Default::default();
            let host_bytes = host_mib.map(|mib| mib * MIB);
            Setting {
                lab,
                host_bytes,
                options,
            }
            .size(Size::gib(1024))
            .to_string()
        };
        assert_eq!(
            [None, Some(1990), Some(15_900)].map(terabyte),
            ["1T", "1T", "8T"]
        );
    }
}
