//! Where a benchmark's runs go: a lab of its own, reshaped as needed, or the user's host.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use formats::Size;
use formats::size::MIB;

use super::row::{Case, Row};
use crate::harness::Completed;
use crate::lab::{self, Lab, LabClock, Shape, Status};
use crate::remote::{Host, HostName, Target};
use crate::setup::{self, SetupOptions, Steps};
use crate::{cli, exp};

const LAB: &str = "bench";
/// Stock mode needs a swap slot for each page that the guest has touched.
const LAB_SWAP: Size = Size::gib(64);

pub struct Machine {
    target: Target,
    kind: Kind,
}

enum Kind {
    OwnLab {
        lab: Lab,
        steps_to_do: Option<Steps>,
    },
    Given {
        memory_bytes: u64,
    },
}

impl Machine {
    pub fn own_lab(rows: &[Row]) -> Result<Self> {
        let name = LAB.parse()?;
        let lab = Lab::named(&name)?;
        let mut cases = rows.iter().flat_map(|row| &row.cases);
        let steps_to_do = Some(Steps {
            host_bmks: cases.any(|case| case.line.starts_with("exp00009")),
            ..Steps::usual()
        });
        let (host, user) = (HostName::Lab(name), lab::USER.into());
        Ok(Self {
            target: Target { host, user },
            kind: Kind::OwnLab { lab, steps_to_do },
        })
    }

    pub fn given(target: Target) -> Result<Self> {
        let memory_bytes = target.connect()?.memory_bytes()?;
        let kind = Kind::Given { memory_bytes };
        Ok(Self { target, kind })
    }

    pub fn run(&mut self, case: &Case, results_dir: &Path) -> Result<Completed> {
        let line = match &mut self.kind {
            Kind::OwnLab { lab, steps_to_do } => {
                prepare(lab, case.lab, steps_to_do)?;
                case.line.clone()
            }
            Kind::Given { memory_bytes } => scaled(case, *memory_bytes),
        };
        parse(&line, &self.target, results_dir)?.request().execute()
    }

    pub fn release(self) -> Result<()> {
        match self.kind {
            Kind::OwnLab { lab, .. } => lab.down(),
            Kind::Given { .. } => Ok(()),
        }
    }
}

fn prepare(lab: &Lab, shape: Shape, steps_to_do: &mut Option<Steps>) -> Result<()> {
    if let Some(steps) = steps_to_do.take() {
        let options = SetupOptions {
            steps,
            swap_size: Some(LAB_SWAP),
            ..SetupOptions::default()
        };
        // On the counted clock, setup would take several times as long.
        let host = match shape.clock {
            LabClock::Real => reshape(lab, shape)?,
            LabClock::Counted => reshape(lab, Shape::default())?,
        };
        setup::Plan::new(&options)?.apply(host)?;
    }
    reshape(lab, shape).map(drop)
}

fn reshape(lab: &Lab, shape: Shape) -> Result<Host> {
    if lab.status()? != Status::Up(shape) {
        lab.down()?;
    }
    lab.up(&shape.into())
}

/// The case's line, with each size as large beside the host as it was beside the lab.
fn scaled(case: &Case, host_bytes: u64) -> String {
    // A host reports a little less memory than it was built with.
    let host_mib = (host_bytes / MIB).next_multiple_of(512);
    let scale = |word: &str| match word.parse::<Size>() {
        Ok(size) if word.ends_with(['G', 'T']) => {
            let mib = size.bytes() / MIB * host_mib / (case.lab.memory.bytes() / MIB);
            Size::mib(mib).to_string()
        }
        _ => word.into(),
    };
    Vec::from_iter(case.line.split(' ').map(scale)).join(" ")
}

fn parse(line: &str, target: &Target, results_dir: &Path) -> Result<exp::Command> {
    let host = target.host.to_string();
    let mut words = Vec::from_iter(line.split(' ').map(OsStr::new));
    words.splice(1..1, [host.as_ref(), target.user.as_ref()]);
    words.extend(["--results_dir".as_ref(), results_dir.as_os_str()]);
    cli::experiment(words).with_context(|| format!("cannot run `{line}`"))
}

#[cfg(test)]
mod tests {
    use super::super::{capacity, fidelity, speed};
    use super::*;

    #[test]
    fn every_case_is_a_valid_command() {
        let (host, user) = ("lab".parse().unwrap(), "sim".into());
        let target = Target { host, user };
        let rows = [capacity::rows(), fidelity::rows(), speed::rows()]
            .into_iter()
            .flatten();
        for case in rows.flat_map(|row| row.cases) {
            if let Err(error) = parse(&case.line, &target, "results".as_ref()) {
                panic!("{error:#}");
            }
        }
    }

    #[test]
    fn sizes_grow_with_a_given_host_and_counts_do_not() {
        let case = Case::new(2, "exp00000 1T 8 -z -s 16G");
        assert_eq!(scaled(&case, 1990 * MIB), case.line);
        assert_eq!(scaled(&case, 15_900 * MIB), "exp00000 8T 8 -z -s 128G");
    }
}
