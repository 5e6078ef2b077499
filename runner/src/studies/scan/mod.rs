//! `runner scan`: which of a kernel's functions grow with its memory, in ordinary operations?

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use formats::Size;
use formats::program::LOAD_BYTES;
use formats::sampling::Part;
use itertools::Itertools;
use plotting::profile::Scan;

use super::batch::{Batch, Case, OnFailure};
use crate::error::usage;
use crate::exp::Experiment;
use crate::exp::run::{ExperimentFile, Run};
use crate::parse;
use crate::results::{self, ResultsDir};
use crate::spec::{KernelChoice, Options};
use crate::target::Target;

/// The one probe whose boot is ranked, and not its command.
const BOOT: &str = "boot";

macro_rules! probes {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("probes/", $name, ".toml")))),*]
    };
}
const PROBES: [(&str, &str); 9] = probes![
    "boot",
    "procfs",
    "hugetlb",
    "hotplug",
    "compaction",
    "process",
    "reclaim",
    "ksm",
    "tiering"
];

/// One of our own.
pub fn probe(name: &str) -> Result<ExperimentFile> {
    let (_, text) = (PROBES.iter().find(|it| it.0 == name)).context("there is no such probe")?;
    ExperimentFile::new(format!("{name}.toml").into(), (*text).into())
}

pub fn probe_run(probe: &ExperimentFile, size: Size, load_divisor: u64) -> Run {
    Run::resized(probe, size).with_variable(LOAD_BYTES, size.bytes() / load_divisor)
}

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    /// The kernel, as for any experiment. Give a second to see the two side by side.
    #[arg(long)]
    kernel: Vec<KernelChoice>,
    /// The guest's sizes: GiB, or as in 256G or 4T.
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', value_parser = parse::vm_size)]
    #[arg(default_value = "4G,16G,48G")]
    sizes: Vec<Size>,
    /// In a scan that goes beyond this size, the probes do less work at every size.
    #[arg(long = "max_load", value_name = "SIZE", default_value = "64G", value_parser = parse::vm_size)]
    max_load: Size,
    #[arg(long, value_name = "PROBE,...", value_delimiter = ',')]
    #[arg(help = format!("Run only these probes, of {} and your own", PROBES.map(|it| it.0).join(", ")))]
    only: Vec<String>,
    /// A probe of your own: an experiment file, which gives the probe its name. May be repeated.
    #[arg(long = "probe", value_name = "FILE.toml", value_parser = ExperimentFile::read)]
    probes: Vec<ExperimentFile>,
    /// Runs at each size.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// End each run after this long, boot included.
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    timeout: Option<Duration>,
    /// The page to write.
    #[arg(short, long, value_name = "FILE.html", default_value = "scan.html")]
    #[arg(value_parser = results::report_name)]
    output: PathBuf,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    results: ResultsDir,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let sizes = self.sizes.iter().copied().sorted().dedup().collect_vec();
        if sizes.len() < 2 {
            return Err(usage(
                "growth needs at least two sizes; add another to --sizes",
            ));
        }
        let kernels = match &self.kernel[..] {
            [] => vec![None],
            given => given.iter().map(Some).collect(),
        };
        let probes = self.chosen_probes()?;
        let sweeps = probes.iter().cartesian_product(kernels).collect_vec();
        let cases: Vec<_> = (sweeps.iter().cartesian_product(&sizes))
            .map(|(&(probe, kernel), &size)| self.case(probe, kernel, size))
            .try_collect()?;

        let mut batch = Batch::new("scan", &self.results.results_dir, OnFailure::GoOn)?;
        let runs = batch.run(&cases);
        if runs.iter().all(Vec::is_empty) {
            return batch.finish();
        }
        let mut scan = Scan::new(self.load_divisor());
        for ((probe, kernel), by_size) in sweeps.iter().zip(runs.chunks(sizes.len())) {
            let sized = (sizes.iter().zip(by_size))
                .flat_map(|(size, runs)| runs.iter().map(|run| (size.bytes(), run)));
            let name = probe.name();
            let part = if name == BOOT {
                Part::Boot
            } else {
                Part::Workload
            };
            let kernel = kernel.map(ToString::to_string).unwrap_or_default();
            scan.add(
                &name,
                &probe.description(),
                &kernel,
                part,
                &sized.collect_vec(),
            )?;
        }

        let leaders = scan.leaders();
        if self.json {
            writeln!(io::stdout(), "{:#}", serde_json::to_value(&scan)?)?;
        } else if leaders.rows.is_empty() {
            writeln!(io::stdout(), "No function was shown to grow with the size.")?;
        } else {
            write!(io::stdout(), "{leaders}")?;
        }
        results::save_report(&scan.html(), &self.output)?;
        batch.finish()
    }

    /// The same at every size, so that a probe's work still grows in proportion.
    fn load_divisor(&self) -> u64 {
        let largest = self.sizes.iter().max().map_or(0, |size| size.bytes());
        largest.div_ceil(self.max_load.bytes()).next_power_of_two()
    }

    /// One of the user's takes the place of ours with the same name.
    fn chosen_probes(&self) -> Result<Vec<ExperimentFile>> {
        if let Some(name) = self
            .probes
            .iter()
            .map(ExperimentFile::name)
            .duplicates()
            .next()
        {
            return Err(usage(format_args!(
                "two probes are named {name}; rename one file"
            )));
        }
        let mut all: Vec<_> = PROBES.iter().map(|it| probe(it.0)).try_collect()?;
        all.retain(|ours| self.probes.iter().all(|it| it.name() != ours.name()));
        all.extend_from_slice(&self.probes);

        let is_called =
            |probe: &ExperimentFile, name: &str| probe.name().eq_ignore_ascii_case(name.trim());
        if let Some(unknown) = self
            .only
            .iter()
            .find(|name| !all.iter().any(|it| is_called(it, name)))
        {
            let names = all.iter().map(ExperimentFile::name).join(", ");
            return Err(usage(format_args!(
                "there is no probe {unknown:?}; choose from {names}"
            )));
        }
        all.retain(|probe| {
            self.only.is_empty() || self.only.iter().any(|name| is_called(probe, name))
        });
        Ok(all)
    }

    fn case(
        &self,
        probe: &ExperimentFile,
        kernel: Option<&KernelChoice>,
        size: Size,
    ) -> Result<Case> {
        let label = format!("{} at {size}", probe.name());
        let mut options = Options {
            timeout: self.timeout,
            label: Some(label.clone()),
            results: self.results.clone(),
            ..Options::default()
        };
        (options.guest.flamegraph, options.guest.kernel) = (true, kernel.cloned());
        let spec = probe_run(probe, size, self.load_divisor())
            .spec(&options)
            .context(label.clone())?;
        Ok(Case {
            label,
            repeats: self.repeats,
            ..Case::new(&self.target, spec)
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        command: Command,
    }

    fn command(flags: &str) -> Command {
        Line::parse_from(format!("scan lab sim {flags}").split_whitespace()).command
    }

    #[test]
    fn every_probe_is_described_and_takes_the_size() {
        let command = command("");
        for probe in command.chosen_probes().unwrap() {
            let case = command.case(&probe, None, Size::gib(48)).unwrap();
            assert_eq!(case.spec.job.guest.unwrap().size, Size::gib(48));
            assert!(probe.description().ends_with('.'), "{}", probe.name());
        }
    }

    #[test]
    fn loads_shrink_alike_until_the_largest_fits() {
        let divisor = |flags| command(flags).load_divisor();
        assert_eq!(divisor(""), 1);
        assert_eq!(divisor("--sizes 4T,256G"), 64);
        assert_eq!(divisor("--sizes 64G,160G"), 4);
        assert_eq!(divisor("--sizes 256G,4T --max_load 4T"), 1);
    }

    #[test]
    fn probes_are_chosen_by_name() {
        let chosen = command("--only KSM,boot").chosen_probes().unwrap();
        assert_eq!(
            chosen.iter().map(ExperimentFile::name).collect_vec(),
            ["boot", "ksm"]
        );
        let error = command("--only hotplugs").chosen_probes().unwrap_err();
        assert!(error.to_string().contains("choose from boot, procfs"));
    }
}
