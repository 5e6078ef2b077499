//! `runner compare`: is one group of runs better or worse than another?

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use formats::sampling::Part;
use formats::summary::Summary;
use itertools::Itertools;
use plotting::profile::Stacks;
use plotting::statistics::Estimate;
use plotting::{Cell, Run, Table};
use serde::Serialize;
use serde_json::json;

use super::batch::{Batch, Case, OnFailure};
use super::metric::{Metric, SECONDS};
use super::{completed_runs, fill_in, with_sampling};
use crate::error::{self, usage};
use crate::spec::KERNEL_IS_IMPLIED;
use crate::{results, ui};

#[derive(clap::Args)]
pub struct Command {
    /// The baseline: a folder of results, or what stands for {side} in the experiment.
    a: String,
    /// What is compared with it.
    b: String,
    /// A number in the summary, or NAME=REGEX to find one in the output. May be repeated.
    #[arg(long, default_value = SECONDS)]
    metric: Vec<Metric>,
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
    /// Give a verdict even if runs are marked as having timings that cannot be trusted.
    #[arg(long = "allow_marked")]
    allow_marked: bool,
    /// Compare runs even if they differ in experiment, size, cores, clock or kernel.
    #[arg(long = "allow_unlike")]
    allow_unlike: bool,
    /// Exit with status 1 if B is worse, and 125 if it may be, for CI and `git bisect run`.
    #[arg(long = "fail_on_regression")]
    fail_on_regression: bool,
    /// Sample each run. A flame graph of the difference is drawn whenever all runs have samples.
    #[arg(long, requires = "experiment")]
    flamegraph: bool,
    /// Where that graph goes. The boot's goes beside it.
    #[arg(short, long, value_name = "FILE.svg", default_value = "compare.svg", value_parser = svg_name)]
    output: PathBuf,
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
    Inconclusive,
}

#[derive(Serialize)]
struct Group {
    name: String,
    values: Vec<f64>,
    mean: Estimate,
}

#[derive(Serialize)]
struct Comparison {
    metric: String,
    a: Group,
    b: Group,
    percent_change: Estimate,
    verdict: Verdict,
    /// About how many runs on each side would give a verdict, if these are too noisy to.
    repeats_needed: Option<f64>,
    /// Whether the confidence interval reaches a regression beyond the tolerance.
    may_be_worse: bool,
    marks: BTreeSet<String>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let comparisons = match self.obtain_and_judge() {
            Err(cause) if self.fail_on_regression => return Err(error::no_verdict(cause)),
            result => result?,
        };
        let b = &self.b;
        if !self.fail_on_regression {
            Ok(())
        } else if comparisons.iter().any(|it| it.verdict == Verdict::Worse) {
            Err(error::workload(format_args!("{b} is a regression")))
        } else if comparisons.iter().any(|it| it.may_be_worse) {
            let cause = anyhow!("{b} may be a regression; raise --repeats or --tolerance");
            Err(error::no_verdict(cause))
        } else {
            Ok(())
        }
    }

    fn obtain_and_judge(&self) -> Result<Vec<Comparison>> {
        if self.experiment.is_empty() {
            return self.judge(&completed_runs(&self.a)?, &completed_runs(&self.b)?);
        }
        let case = |side: &str, name: &str| {
            anyhow::Ok(Case {
                label: format!("{side}, {name}"),
                repeats: self.repeats,
                ..fill_in(
                    &with_sampling(&self.experiment, self.flamegraph),
                    "{side}",
                    name,
                )?
            })
        };
        let cases = [case("A", &self.a)?, case("B", &self.b)?];
        let mut batch = Batch::new("compare", &cases[0].spec.results_dir, OnFailure::Stop)?;
        batch.metrics.clone_from(&self.metric);
        let runs = batch.run(&cases);
        let judged = self.judge(&runs[0], &runs[1]);
        // Runs that were refused a verdict stay in the ledger, so that allowing them costs no more.
        let comparisons = batch.verdict().and(judged)?;
        batch.finish().map(|()| comparisons)
    }

    /// Prints a comparison for each metric.
    fn judge(&self, a: &[Run], b: &[Run]) -> Result<Vec<Comparison>> {
        for (name, runs) in [(&self.a, a), (&self.b, b)] {
            if runs.len() < 2 {
                return Err(usage(format_args!(
                    "{name} has {} completed runs, and a comparison needs at least 2 on each side",
                    runs.len()
                )));
            }
        }
        if !self.allow_unlike {
            self.require_likeness(a, b)?;
        }
        let marks = plotting::marks(a.iter().chain(b));
        let mut comparisons = Vec::new();
        for metric in &self.metric {
            let values = |runs: &[Run]| runs.iter().map(|run| metric.of(run)).try_collect();
            comparisons.push(self.compare(&metric.name, values(a)?, values(b)?, marks.clone()));
        }

        match (self.json, &comparisons[..]) {
            (true, [only]) => writeln!(io::stdout(), "{:#}", json!(only))?,
            (true, all) => writeln!(io::stdout(), "{:#}", json!(all))?,
            (false, all) => print(all, plotting::caveat(a.iter().chain(b)))?,
        }
        if a.iter().chain(b).all(Stacks::has) {
            self.draw(&Stacks::mean(a)?, &Stacks::mean(b)?)?;
        }
        if !marks.is_empty() && !self.allow_marked {
            return Err(usage(
                "some runs are marked; remove the cause, or add --allow_marked",
            ));
        }
        Ok(comparisons)
    }

    fn draw(&self, a: &Stacks, b: &Stacks) -> Result<()> {
        let paths = [self.output.clone(), self.output.with_extension("boot.svg")];
        for (part, path) in [Part::Workload, Part::Boot].into_iter().zip(paths) {
            let (a, b) = (a.part(part), b.part(part));
            let title = format!(
                "The {} of {}, red where it is slower than that of {}",
                part.frame(),
                self.b,
                self.a
            );
            if !b.is_empty() {
                results::save_bytes(&path, &b.difference(&a, &title)?)?;
                ui::note(format_args!("Flame graph: {}", path.display()));
            }
        }
        Ok(())
    }

    /// The runs of one side must have each property in common, and for some the two sides must too.
    fn require_likeness(&self, a: &[Run], b: &[Run]) -> Result<()> {
        let require = |name: &str, must_agree: bool, of: fn(&Run, &Summary) -> String| {
            let of = |run: &Run| Some(of(run, run.summary.as_ref()?));
            let [a, b] = [a, b].map(|runs| runs.iter().filter_map(of).collect::<BTreeSet<_>>());
            if a.len() > 1 || b.len() > 1 || (must_agree && a != b) {
                let found = a.union(&b).join("; ");
                return Err(usage(format_args!(
                    "the runs differ in their {name} ({found}); move the strays out, or add --allow_unlike"
                )));
            }
            Ok(())
        };
        // Guests may differ in shape if `{side}` made them so, but not between two folders.
        let are_folders = self.experiment.is_empty();
        require("clock", true, |_, it| json!(it.clock).to_string())?;
        require("guest's bytes", are_folders, |_, it| {
            it.guest_bytes.to_string()
        })?;
        require("cores", are_folders, |_, it| it.machine.cores.to_string())?;
        require("experiment", false, |run, _| run.experiment())?;
        // An effect of a kernel that nobody chose would be credited to the flag that brought it.
        let is_implied = |run: &Run| run.params.get(KERNEL_IS_IMPLIED) == Some(&json!(true));
        require(
            "guest's kernel",
            a.iter().chain(b).any(is_implied),
            |_, it| it.machine.guest_kernel.clone(),
        )?;
        require("host's kernel", false, |_, it| {
            it.machine.host_kernel.clone()
        })
    }

    fn compare(
        &self,
        metric: &str,
        a: Vec<f64>,
        b: Vec<f64>,
        marks: BTreeSet<String>,
    ) -> Comparison {
        let difference = Estimate::difference(&a, &b);
        let repeats = a.len().min(b.len()) as f64;
        let [a, b] = [(&self.a, a), (&self.b, b)].map(|(name, values)| Group {
            name: name.clone(),
            mean: Estimate::mean(&values),
            values,
        });
        let tolerance = a.mean.value.abs() * self.tolerance / 100.0;
        let loss = if self.higher_is_better {
            -difference.value
        } else {
            difference.value
        };
        // A difference must be told from zero, and sameness from the tolerance.
        let (apparent, widest_margin) = match loss {
            _ if loss.abs() <= tolerance => (Verdict::Same, tolerance - loss.abs()),
            0.0.. => (Verdict::Worse, loss),
            _ => (Verdict::Better, -loss),
        };
        let is_noisy = difference.margin > widest_margin;
        let is_refused = !marks.is_empty() && !self.allow_marked;
        Comparison {
            metric: metric.into(),
            percent_change: difference.as_percent_of(a.mean.value),
            a,
            b,
            verdict: if is_noisy || is_refused {
                Verdict::Inconclusive
            } else {
                apparent
            },
            repeats_needed: is_noisy
                .then(|| (repeats * (difference.margin / widest_margin).powi(2)).ceil()),
            may_be_worse: loss + difference.margin > tolerance,
            marks,
        }
    }
}

fn svg_name(text: &str) -> Result<PathBuf> {
    ensure!(
        results::has_extension(text.as_ref(), "svg"),
        "the name must end in .svg"
    );
    Ok(text.into())
}

fn print(comparisons: &[Comparison], caveat: Option<String>) -> io::Result<()> {
    let mut rows = Vec::new();
    for Comparison { metric, a, b, .. } in comparisons {
        rows.extend([a, b].map(|Group { name, values, mean }| {
            vec![
                Cell::text(metric),
                Cell::text(name),
                Cell::number(values.len() as f64, 0),
                Cell::rounded(mean.value),
                Cell::rounded(mean.margin),
            ]
        }));
    }
    let headings = Table::headings(["Metric", "Side", "Runs", "Mean", "± (95% confidence)"]);
    let table = Table {
        headings,
        rows,
        caveat,
    };
    let marks = comparisons[0].marks.iter().map(|it| format!("Mark: {it}"));
    let mut lines = marks.chain(comparisons.iter().map(Comparison::sentence));
    writeln!(io::stdout(), "{table}\n{}", lines.join("\n"))
}

impl Comparison {
    fn sentence(&self) -> String {
        let (a, b, metric) = (&self.a.name, &self.b.name, &self.metric);
        let verdict = match self.verdict {
            Verdict::Better => format!("{b} is better than {a}"),
            Verdict::Same => format!("{b} is the same as {a}"),
            Verdict::Worse => format!("{b} is worse than {a}"),
            Verdict::Inconclusive => format!("Inconclusive for {b} against {a}"),
        };
        let Estimate { value, margin } = self.percent_change;
        let sentence = format!("{verdict} in {metric}: {value:+.2}% ± {margin:.2}%");
        match self.repeats_needed {
            Some(repeats) => format!("{sentence}; about {repeats} runs on each side would decide"),
            None => sentence,
        }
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

    /// A folder of two completed runs that are alike.
    fn twice(mut summary: serde_json::Value, params: serde_json::Value) -> tempfile::TempDir {
        (summary["outcome"], summary["guest_seconds"]) = (json!("completed"), json!(1.0));
        let dir = tempfile::tempdir().unwrap();
        for stem in ["0", "1"].map(|name| dir.path().join(name)) {
            std::fs::write(stem.with_extension("json"), summary.to_string()).unwrap();
            std::fs::write(stem.with_extension("params"), params.to_string()).unwrap();
        }
        dir
    }

    /// A folder of completed runs, each with its seconds, its guest's bytes and any mark.
    fn folder(runs: &[(f64, u64, Option<&str>)]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for (index, (seconds, bytes, marks)) in runs.iter().enumerate() {
            let summary = json!({ "outcome": "completed", "guest_seconds": seconds, "guest_bytes": bytes, "fidelity": { "marks": marks.as_slice() } });
            let stem = dir.path().join(index.to_string());
            std::fs::write(stem.with_extension("json"), summary.to_string()).unwrap();
            std::fs::write(stem.with_extension("params"), "{}").unwrap();
        }
        dir
    }

    #[test]
    fn marked_or_unlike_runs_are_refused_and_bisect_skips_them() {
        let baseline = folder(&[(1.0, 1, None), (1.0, 1, None)]);
        let status = |runs: &[_], flags: &str| {
            let other = folder(runs);
            let line = format!(
                "compare {} {} {flags}",
                baseline.path().display(),
                other.path().display()
            );
            let result = Line::parse_from(line.split_whitespace()).command.run();
            result.map_or_else(|error| error::exit_code(&error), |()| 0)
        };
        let marked = [(2.0, 1, Some("a stall")), (2.0, 1, None)];
        assert_eq!(status(&marked, ""), 2);
        assert_eq!(status(&marked, "--fail_on_regression"), 125);
        assert_eq!(status(&marked, "--fail_on_regression --allow_marked"), 1);
        for unlike in [[(1.0, 1, None), (1.0, 2, None)], [(1.0, 2, None); 2]] {
            assert_eq!(
                [status(&unlike, ""), status(&unlike, "--allow_unlike")],
                [2, 0]
            );
        }
        let noisy = [(0.5, 1, None), (1.5, 1, None)];
        assert_eq!(
            [status(&noisy, ""), status(&noisy, "--fail_on_regression")],
            [0, 125]
        );
    }

    #[test]
    fn a_run_with_no_guest_is_compared_only_with_guests_on_its_kernel() {
        for (guest_kernel, is_refused) in [("6.12-amd64", false), ("6.12-cloud-amd64", true)] {
            let [a, b] = [(0, ""), (1, guest_kernel)].map(|(guest_bytes, guest_kernel)| {
                let machine = json!({ "host_kernel": "6.12-amd64", "guest_kernel": guest_kernel });
                twice(
                    json!({ "guest_bytes": guest_bytes, "machine": machine }),
                    json!({}),
                )
            });
            let line = [
                "compare".as_ref(),
                a.path(),
                b.path(),
                "--allow_unlike".as_ref(),
            ];
            assert_eq!(Line::parse_from(line).command.run().is_err(), is_refused);
        }
    }

    #[test]
    fn kernels_may_differ_only_if_the_user_chose_them() {
        for (is_implied, is_refused) in [(false, false), (true, true)] {
            let [a, b] = ["debian", "cbmm"].map(|kernel| {
                let params = json!({ KERNEL_IS_IMPLIED: is_implied && kernel == "cbmm" });
                twice(json!({ "machine": { "guest_kernel": kernel } }), params)
            });
            let line = Line::parse_from(["compare".as_ref(), a.path(), b.path()]);
            assert_eq!(line.command.run().is_err(), is_refused);
        }
    }

    #[test]
    fn a_verdict_needs_a_margin_that_supports_it() {
        let command = Line::parse_from(["compare", "a", "b"]).command;
        let judge = |b: [f64; 3]| {
            let it = command.compare(
                "seconds",
                vec![99.9, 100.0, 100.1],
                b.into(),
                BTreeSet::new(),
            );
            (it.verdict, it.may_be_worse, it.repeats_needed.is_some())
        };
        assert_eq!(judge([100.1, 100.2, 100.3]), (Verdict::Same, false, false));
        assert_eq!(judge([104.9, 105.0, 105.1]), (Verdict::Worse, true, false));
        assert_eq!(judge([94.9, 95.0, 95.1]), (Verdict::Better, false, false));
        assert_eq!(
            judge([50.0, 100.0, 150.0]),
            (Verdict::Inconclusive, true, true)
        );
        assert_eq!(
            judge([98.9, 99.2, 99.5]),
            (Verdict::Inconclusive, false, true)
        );
    }
}
