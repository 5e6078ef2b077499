//! Folded stacks, and flame graphs of them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use formats::sampling::{FOLDED, Part, Stall};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use itertools::Itertools;
use maud::{Markup, html};

use crate::{Cell, Run, Table, report, text};

/// Of a graph on a page, where no script can fit it to the window.
const PIXELS: usize = 1088;

/// The seconds of guest time in each stack, whose frames are joined by semicolons.
#[derive(Clone, Debug, Default)]
pub struct Stacks(pub(super) BTreeMap<String, f64>);

impl Stacks {
    pub fn has(run: &Run) -> bool {
        run.summary.as_ref().is_some_and(|it| it.profile.is_some())
    }

    pub fn of(run: &Run) -> Result<Self> {
        let profile = run.summary()?.profile.as_ref();
        let no_samples = || format!("the run {} was made without --flamegraph", run.stem());
        let sample_seconds = profile.with_context(no_samples)?.sample_seconds;
        let mut stacks = Self::default();
        text::stream(&run.file(FOLDED), |file| {
            text::each_line(file, |line, _| {
                let (stack, count) = line.rsplit_once([' ', '\t']).unwrap_or_default();
                let count: u64 = count.parse().context("it does not end in a count")?;
                *stacks.0.entry(stack.trim_end().into()).or_default() +=
                    count as f64 * sample_seconds;
                Ok(())
            })
        })?;
        Ok(stacks)
    }

    pub fn mean(runs: &[Run]) -> Result<Self> {
        let mut mean = Self::default();
        for run in runs {
            for (stack, seconds) in Self::of(run)?.0 {
                *mean.0.entry(stack).or_default() += seconds / runs.len() as f64;
            }
        }
        Ok(mean)
    }

    /// Those of one part of the run, without the frame that names it.
    pub fn part(&self, part: Part) -> Self {
        let within = |(stack, &seconds): (&String, &f64)| {
            let frames = stack.strip_prefix(part.frame())?.strip_prefix(';')?;
            Some((frames.into(), seconds))
        };
        Self(self.0.iter().filter_map(within).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn seconds(&self) -> f64 {
        self.0.values().sum()
    }

    /// A graph that can be zoomed and searched in a browser.
    pub fn svg(&self, title: &str) -> Result<Vec<u8>> {
        draw(self.lines(), options(title))
    }

    /// These stacks, red where they take longer than `before` and blue where they take less.
    pub fn difference(&self, before: &Self, title: &str) -> Result<Vec<u8>> {
        let line = |stack: &String| {
            let [old, new] =
                [before, self].map(|side| side.0.get(stack).map_or(0.0, |it| it * 1e6));
            format!("{stack} {old:.0} {new:.0}")
        };
        let stacks = before.0.keys().merge(self.0.keys()).dedup();
        draw(stacks.map(line).collect(), options(title))
    }

    /// As an image, nothing that a guest named can reach the page around it.
    pub(super) fn picture(&self, title: &str) -> Markup {
        let mut options = options(title);
        options.image_width = Some(PIXELS);
        let svg = draw(self.lines(), options).map(|svg| BASE64_STANDARD.encode(svg));
        html! {
            @if let Ok(svg) = svg { img alt=(title) src={ "data:image/svg+xml;base64," (svg) }; }
        }
    }

    fn lines(&self) -> Vec<String> {
        let line = |(stack, seconds): (_, &f64)| format!("{stack} {:.0}", seconds * 1e6);
        self.0.iter().map(line).collect()
    }
}

fn options(title: &str) -> Options<'static> {
    let mut options = Options::default();
    options.title = formats::sampling::frame(title);
    options.count_name = "µs".into();
    options.deterministic = true;
    options.min_width = 0.05;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options
}

fn draw(lines: Vec<String>, mut options: Options) -> Result<Vec<u8>> {
    ensure!(
        !lines.is_empty(),
        "there are no samples to draw; lower --sample_period"
    );
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

/// A sampled run's part of a report.
pub fn section(run: &Run) -> Result<Markup> {
    let stacks = Stacks::of(run)?;
    let stalls = run.summary()?.profile.iter().flat_map(|it| &it.stalls);
    let row = |stall: &Stall| {
        [
            ("Stall", Cell::text(stall.kind.describe())),
            ("During", Cell::text(stall.part.frame())),
            ("Function", Cell::text(&stall.function)),
            ("Core", Cell::number(stall.core as f64, 0)),
            ("Milliseconds", Cell::rounded(stall.seconds * 1e3)),
        ]
    };
    let stalls = Table::of(stalls.map(row));
    let heaviest = stacks
        .0
        .iter()
        .sorted_by(|a, b| b.1.total_cmp(a.1))
        .take(100);
    Ok(html! {
        @for part in Part::ALL { (stacks.part(part).picture(&format!("The {}", part.frame()))) }
        @if !stalls.rows.is_empty() { h4 { "The longest stalls" } (report::table(&stalls)) }
        details {
            summary { "The heaviest folded stacks, with their seconds" }
            pre { @for (stack, seconds) in heaviest { (stack) (format!(" {seconds:.4}\n")) } }
        }
    })
}
