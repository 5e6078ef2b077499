//! `runner compare`: is one group of runs better or worse than another?

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use super::metric::{Metric, SECONDS};
use super::statistics::Estimate;
use super::{Sample, fill_in, rounded};
use crate::error::{self, usage};
use crate::ui;

#[derive(clap::Args)]
pub struct Command {
    /// The baseline: a folder of results, or what stands for {side} in the experiment.
    a: String,
    /// What is compared with it.
    b: String,
    /// A number in the summary, or NAME=REGEX to find one in the output.
    #[arg(long, default_value = SECONDS)]
    metric: Metric,
    /// More of the metric is better, as with throughput.
    #[arg(long = "higher_is_better")]
    higher_is_better: bool,
    /// A difference smaller than this is none.
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0)]
    tolerance: f64,
    /// Runs on each side.
    #[arg(long, value_name = "N", default_value_t = 5, requires = "experiment")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..))]
    repeats: u16,
    /// Exit with status 1 if B is worse, and 125 if there is no verdict, for CI and `git bisect run`.
    #[arg(long = "fail_on_regression")]
    fail_on_regression: bool,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    /// An experiment's command line, without `runner`.
    #[arg(last = true)]
    experiment: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Better,
    Same,
    Worse,
}

#[derive(Serialize)]
struct Group<'a> {
    name: &'a str,
    values: Vec<f64>,
    mean: Estimate,
}

#[derive(Serialize)]
struct Comparison<'a> {
    metric: &'a str,
    a: Group<'a>,
    b: Group<'a>,
    percent_change: Estimate,
    verdict: Verdict,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match (self.judge(), self.fail_on_regression) {
            (Ok(Verdict::Worse), true) => {
                Err(error::workload(format_args!("{} is a regression", self.b)))
            }
            (Err(cause), true) => Err(error::no_verdict(cause)),
            (result, _) => result.map(drop),
        }
    }

    /// Prints the comparison.
    fn judge(&self) -> Result<Verdict> {
        let [a, b] = match self.experiment.is_empty() {
            true => [self.read(&self.a)?, self.read(&self.b)?],
            false => self.measure()?,
        };
        let comparison = self.compare(a, b);
        match self.json {
            true => writeln!(io::stdout(), "{:#}", serde_json::json!(comparison))?,
            false => comparison.print()?,
        }
        Ok(comparison.verdict)
    }

    fn read(&self, dir: &str) -> Result<Vec<f64>> {
        let samples = Sample::all_in(dir.as_ref())?;
        if samples.len() < 2 {
            return Err(usage(format_args!(
                "{dir} has {} completed runs, and a comparison needs at least 2 on each side",
                samples.len()
            )));
        }
        samples.iter().map(|run| self.metric.of(run)).collect()
    }

    /// In the order A B B A, so that a drifting host favours neither.
    fn measure(&self) -> Result<[Vec<f64>; 2]> {
        let names = [&self.a, &self.b];
        let [a, b] = names.map(|name| fill_in(&self.experiment, "{side}", name));
        let (experiments, mut values) = ([a?, b?], [Vec::new(), Vec::new()]);
        let total = 2 * usize::from(self.repeats);
        for (done, side) in [0, 1, 1, 0].into_iter().cycle().take(total).enumerate() {
            ui::note(format_args!("Run {} of {total}: {}", done + 1, names[side]));
            values[side].push(self.metric.of(&Sample::take(&experiments[side])?)?);
        }
        Ok(values)
    }

    fn compare(&self, a: Vec<f64>, b: Vec<f64>) -> Comparison<'_> {
        let difference = Estimate::difference(&a, &b);
        let [a, b] = [(&self.a, a), (&self.b, b)].map(|(name, values)| Group {
            name,
            mean: Estimate::mean(&values),
            values,
        });
        let least = (a.mean.value.abs() * self.tolerance / 100.0).max(difference.margin);
        let verdict = match difference.value {
            change if change.abs() <= least => Verdict::Same,
            change if (change > 0.0) == self.higher_is_better => Verdict::Better,
            _ => Verdict::Worse,
        };
        Comparison {
            metric: &self.metric.name,
            percent_change: difference.as_percent_of(a.mean.value),
            a,
            b,
            verdict,
        }
    }
}

impl Comparison<'_> {
    fn print(&self) -> io::Result<()> {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header([
            "",
            "Runs",
            &format!("Mean {}", self.metric),
            "95% confidence",
        ]);
        for Group { name, values, mean } in [&self.a, &self.b] {
            let (runs, margin) = (values.len().to_string(), rounded(mean.margin));
            table.add_row([
                name.to_string(),
                runs,
                rounded(mean.value),
                format!("± {margin}"),
            ]);
        }
        let verdict = match self.verdict {
            Verdict::Better => "better than",
            Verdict::Same => "the same, as far as these runs can tell, as",
            Verdict::Worse => "worse than",
        };
        let (Estimate { value, margin }, a, b) = (self.percent_change, self.a.name, self.b.name);
        writeln!(
            io::stdout(),
            "{}\n{b} is {verdict} {a}: {value:+.2}% ± {margin:.2}%",
            table.trim_fmt()
        )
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

    #[test]
    fn bisect_is_told_to_skip_when_there_is_no_verdict() {
        let status = |line: &str| {
            let command = Line::parse_from(line.split(' ')).command;
            error::exit_code(&command.run().unwrap_err())
        };
        assert_eq!(status("compare absent absent"), 2);
        assert_eq!(status("compare absent absent --fail_on_regression"), 125);
        let unbuilt = "compare a b --fail_on_regression -- run lab sim --kernel {side} -- true";
        assert_eq!(status(unbuilt), 125);
    }
}
