//! The page of `runner scan`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use formats::Size;
use formats::sampling::Part;
use formats::size::MIB;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Serialize;

use super::ranking::projected_seconds;
use super::{Ranking, Stacks};
use crate::report::{page, table};
use crate::{Cell, Run, Table};

const ROWS_FOR_A_PROBE: usize = 8;
const LEADERS_OF_A_PROBE: usize = 3;
/// What the kernel took before it counted `MemTotal`, which is mostly `struct page`s.
const RESERVED: &str = "Reserved";

/// One probe on one kernel.
#[derive(Serialize)]
struct Probe {
    name: String,
    kernel: String,
    #[serde(flatten)]
    ranking: Ranking,
    marks: BTreeSet<String>,
    #[serde(skip)]
    description: String,
    /// At the largest size.
    #[serde(skip)]
    picture: Markup,
}

#[derive(Default, Serialize)]
pub struct Scan {
    probes: Vec<Probe>,
    /// By kernel, then by the guest's size: the bytes of each kind of the kernel's own structures.
    structures: BTreeMap<String, BTreeMap<u64, BTreeMap<String, u64>>>,
    /// A sentence for each probe that has too few runs to be ranked.
    failures: Vec<String>,
    caveats: BTreeSet<&'static str>,
    /// By how much the probes' work was scaled down.
    load_divisor: u64,
    /// What each kernel is called here, by how the user chose it.
    #[serde(skip)]
    kernel_names: BTreeMap<String, String>,
}

fn spell(bytes: u64) -> String {
    Size::mib(bytes / MIB).to_string()
}

impl Scan {
    pub fn new(load_divisor: u64) -> Self {
        Self {
            load_divisor,
            ..Self::default()
        }
    }

    /// `runs` are those of one probe on one kernel that completed, with their sizes.
    pub fn add(
        &mut self,
        name: &str,
        description: &str,
        kernel_choice: &str,
        part: Part,
        runs: &[(u64, &Run)],
    ) -> Result<()> {
        let ranking = Ranking::new(runs, part, true, spell)?;
        let Some((ranking, &(size, largest))) = ranking.zip(runs.iter().max_by_key(|run| run.0))
        else {
            self.failures.push(format!(
                "The probe {name} completed at fewer than two sizes."
            ));
            return Ok(());
        };
        let kernel = &self.kernel_name(kernel_choice, &largest.summary()?.machine.guest_kernel);
        self.caveats.extend(largest.summary()?.clock.caveat());
        for &(size, run) in runs {
            let summary = run.summary()?;
            let mut bytes = summary.machine.kernel_bytes.clone();
            let reserved = summary
                .guest_bytes
                .saturating_sub(summary.machine.usable_bytes);
            bytes.insert(RESERVED.into(), reserved);
            self.structures
                .entry(kernel.clone())
                .or_default()
                .entry(size)
                .or_insert(bytes);
        }
        let title = format!("{name} at {} on {kernel}", spell(size));
        self.probes.push(Probe {
            name: name.into(),
            kernel: kernel.clone(),
            ranking,
            marks: crate::marks(runs.iter().map(|run| run.1)),
            description: description.into(),
            picture: Stacks::of(largest)?.part(part).picture(&title),
        });
        Ok(())
    }

    /// A tree has the same release before and after an edit.
    fn kernel_name(&mut self, choice: &str, release: &str) -> String {
        let name = if self.kernel_names.values().contains(&release.to_owned()) {
            format!("{release} from {choice}")
        } else {
            release.into()
        };
        self.kernel_names
            .entry(choice.into())
            .or_insert(name)
            .clone()
    }

    /// The first few functions of each probe that grow, with a column for each kernel.
    pub fn leaders(&self) -> Table {
        let all = self.probes.iter().flat_map(|probe| {
            let growing = probe.ranking.ranked().filter(|it| it.series.trend.grows);
            growing
                .take(LEADERS_OF_A_PROBE)
                .map(move |function| (probe, function))
        });
        let ranked = all.sorted_by(|a, b| b.1.sure_cost().total_cmp(&a.1.sure_cost()));
        let kernels = self
            .probes
            .iter()
            .map(|it| &it.kernel)
            .unique()
            .collect_vec();

        let mut leaders = Table {
            headings: Table::headings(["Probe", "Function"]),
            caveat: self.caveats.first().map(ToString::to_string),
            ..Table::default()
        };
        for kernel in &kernels {
            let place = if kernels.len() > 1 {
                format!(" on {kernel}")
            } else {
                String::new()
            };
            leaders
                .headings
                .extend([format!("Power{place}"), "Seconds at 32 TiB".into()]);
        }
        leaders.headings.push("Called from".into());
        for (probe, function) in ranked.unique_by(|(probe, function)| (&probe.name, &function.name))
        {
            let mark = if probe.marks.is_empty() {
                ""
            } else {
                " (marked)"
            };
            let mut row = vec![
                Cell::text(format!("{}{mark}", probe.name)),
                Cell::text(&function.name),
            ];
            for &kernel in &kernels {
                let twin = self
                    .probes
                    .iter()
                    .find(|it| (&it.name, &it.kernel) == (&probe.name, kernel));
                let twin =
                    twin.and_then(|it| it.ranking.ranked().find(|it| it.name == function.name));
                row.push(twin.map_or(Cell::Empty, |it| Cell::text(it.series.trend.describe())));
                row.push(projected_seconds(twin.and_then(|it| it.seconds_at_32_tib)));
            }
            row.push(Cell::text(function.callers.join(" < ")));
            leaders.rows.push(row);
        }
        leaders
    }

    pub fn html(&self) -> String {
        let leaders = Table {
            caveat: None,
            ..self.leaders()
        };
        let body = html! {
            @for caveat in &self.caveats { p.warning { (caveat) "." } }
            @for failure in &self.failures { p.warning { (failure) } }
            h2 { "What grows" }
            @if leaders.rows.is_empty() { p { "No function was shown to grow with the size." } }
            @else { (table(&leaders)) }
            p.note {
                "A function's time leaves out that of its callees, and is fitted to a power of the guest's size. "
                "Margins and ranges have 95% confidence, but a projection assumes that the power holds."
                @if self.load_divisor > 1 {
                    " The load was 1/" (self.load_divisor) " of each guest's memory, and projections keep that share."
                } @else {
                    " The load was all of each guest's memory."
                }
            }
            h2 { "The kernel's own memory, in MiB" }
            (table(&self.structures_table()))
            @for probes in self.probes.chunk_by(|a, b| a.name == b.name) {
                h2 { (probes[0].name) }
                p { (probes[0].description) }
                @for probe in probes { (probe.section()) }
            }
        };
        page("0sim scan", body)
    }

    fn structures_table(&self) -> Table {
        Table::of(self.structures.iter().flat_map(|(kernel, sizes)| {
            sizes.iter().map(move |(&size, kinds)| {
                let mib = kinds.iter().map(|(kind, &bytes)| {
                    (kind.as_str(), Cell::number(bytes as f64 / MIB as f64, 1))
                });
                [
                    ("Kernel", Cell::text(kernel)),
                    ("Guest", Cell::text(spell(size))),
                ]
                .into_iter()
                .chain(mib)
            })
        }))
    }
}

impl Probe {
    fn section(&self) -> Markup {
        let tables =
            [Ranking::functions, Ranking::stalls].map(|make| make(&self.ranking, ROWS_FOR_A_PROBE));
        html! {
            h3 { (self.kernel) }
            @for mark in &self.marks { p.warning { "Marked: " (mark) } }
            p { "As a whole, its time has a power of " (self.ranking.whole.trend.describe()) ". Times are in seconds." }
            @for it in tables.iter().filter(|it| !it.rows.is_empty()) { (table(it)) }
            (self.picture)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_of_one_release_are_told_apart() {
        let mut scan = Scan::default();
        let names = ["old", "new", "old"].map(|choice| scan.kernel_name(choice, "6.12"));
        assert_eq!(names, ["6.12", "6.12 from new", "6.12"]);
    }
}
