//! Showing what a run found: the table and figures of a sweep, or a flame graph.

use std::io::{self, Write};

use anyhow::Result;
use formats::sampling::{FLAME_GRAPH, Part, Profile, Stall};
use formats::{far_memory, translation};
use itertools::{Itertools, iproduct};
use plotting::profile::Stacks;
use plotting::sweeps::far_memory::{Quantity, Setting};
use plotting::sweeps::{self, Points};
use plotting::{Chart, Output, Run, Table};

use crate::{results, ui};

/// Does nothing for other runs.
pub fn sweeps(run: &Run) -> Result<()> {
    let label = run.text("label");
    if let Some(sweep) = Points::of(run, far_memory::FACT, label).map(|it| [it]) {
        print(run, sweeps::far_memory::table(&sweep))?;
        let points = &sweep[0].points;
        for (setting, quantity) in iproduct!(Setting::ALL, [Quantity::Throughput, Quantity::Tail]) {
            if setting.is_swept_in(points) && quantity.of(&points[0]).is_some() {
                let chart = sweeps::far_memory::chart(&sweep, setting, quantity)?;
                let name = format!("{quantity:?}-{setting:?}").to_lowercase();
                save(run, chart, &name)?;
            }
        }
        if Setting::Latency.is_swept_in(points) {
            save(run, sweeps::far_memory::delay_chart(&sweep), "delay")?;
        }
    }
    if let Some(sweep) = Points::of(run, translation::FACT, label).map(|it| [it]) {
        print(run, sweeps::translation::table(&sweep))?;
        if let Ok(chart) = sweeps::allocation::chart(&sweep) {
            print(run, sweeps::allocation::table(&sweep))?;
            save(run, chart, "allocation")?;
        }
        if sweep[0].points.len() > 1 {
            save(run, sweeps::translation::chart(&sweep), "overhead")?;
        }
    }
    Ok(())
}

fn print(run: &Run, mut table: Table) -> Result<()> {
    table.add_caveat(plotting::caveat([run]));
    // A user's command has stdout to itself.
    if run.text("app") == Some("command") {
        Ok(write!(io::stderr(), "{table}")?)
    } else {
        Ok(write!(io::stdout(), "{table}")?)
    }
}

fn save(run: &Run, mut chart: Chart, name: &str) -> Result<()> {
    chart.caveat = plotting::caveat([run]);
    let path = run.file(&format!("{name}.svg"));
    chart.save(&Output::new(&path)?)?.iter().for_each(ui::warn);
    ui::note(format_args!("Figure: {}", path.display()));
    Ok(())
}

pub fn flame_graph(run: &Run, profile: &Profile) -> Result<()> {
    let (stacks, path) = (Stacks::of(run)?, run.file(FLAME_GRAPH));
    if stacks.is_empty() {
        ui::warn("the run was too short to be sampled; lower --sample_period");
        return Ok(());
    }
    results::save_bytes(&path, &stacks.svg(&run.name())?)?;
    ui::note(format_args!("Flame graph: {}", path.display()));
    let stalls = profile.stalls.iter().filter(|it| it.part == Part::Workload);
    for Stall {
        kind,
        seconds,
        function,
        ..
    } in stalls.unique_by(|it| it.kind)
    {
        let (kind, millis) = (kind.describe(), seconds * 1e3);
        ui::note(format_args!(
            "Longest stretch with {kind}: {millis:.1} ms, in {function}"
        ));
    }
    Ok(())
}
