//! Showing the table and figures of a run that swept over several points.

use std::io::{self, Write};

use anyhow::Result;
use formats::{far_memory, translation};
use plotting::sweeps::far_memory::{Quantity, Setting};
use plotting::sweeps::{self, Points};
use plotting::{Chart, Output, Run, Table};
use serde::de::DeserializeOwned;

use crate::ui;

/// Does nothing for other runs.
pub fn sweeps(run: &Run) -> Result<()> {
    if let Some(sweep) = points(run, far_memory::FACT) {
        print(run, sweeps::far_memory::table(&sweep))?;
        let points = &sweep[0].points;
        for setting in Setting::ALL
            .into_iter()
            .filter(|setting| setting.is_swept_in(points))
        {
            for quantity in [Quantity::Throughput, Quantity::Tail] {
                if quantity.of(&points[0]).is_some() {
                    let name = format!("{quantity:?}-{setting:?}").to_lowercase();
                    save(
                        run,
                        sweeps::far_memory::chart(&sweep, setting, quantity)?,
                        &name,
                    )?;
                }
            }
        }
    }
    if let Some(sweep) = points(run, translation::FACT) {
        print(run, sweeps::translation::table(&sweep))?;
        if sweep[0].points.len() > 1 {
            save(run, sweeps::translation::chart(&sweep), "overhead")?;
        }
    }
    Ok(())
}

fn points<T: DeserializeOwned>(run: &Run, fact: &str) -> Option<[Points<T>; 1]> {
    let points: Vec<T> = run.summary.as_ref()?.listed(fact);
    let app = run.text("app")?;
    let (label, app) = (run.text("label").unwrap_or(app).into(), app.into());
    (!points.is_empty()).then_some([Points { label, app, points }])
}

fn print(run: &Run, mut table: Table) -> Result<()> {
    let caveats = table.caveat.into_iter().chain(plotting::caveat([run]));
    table.caveat = caveats.reduce(|a, b| a + "; " + &b);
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
