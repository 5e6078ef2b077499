//! Questions that take many runs to answer. All of them make their runs through [`batch`].

mod batch;
pub mod bench;
pub mod compare;
mod dimension;
mod ledger;
mod metric;
pub mod papers;
pub mod profile;
pub mod scale;
pub mod scan;

use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use plotting::{Remarks, Run};

use self::batch::Case;
use crate::error::usage;
use crate::exp::Template;
use crate::{parse, ui};

/// The run that a user's command line asks for, once `value` stands in it for `blank`.
fn fill_in(template: &[String], blank: &str, value: &str) -> Result<Case> {
    if !template.iter().any(|word| word.contains(blank)) {
        return Err(usage(format_args!(
            "write {blank} in the experiment's command line where the runs should differ"
        )));
    }
    let words: Vec<_> = template.iter().map(|it| it.replace(blank, value)).collect();
    if Template::command().find_subcommand(&words[0]).is_none() {
        return Err(usage(
            "that is not an experiment; begin with `run` or `exp000NN`",
        ));
    }
    let template: Template = parse::words(&words).map_err(usage)?;
    let request = template.experiment.request()?;
    if request.mode.dry_run || request.mode.detach {
        return Err(usage(
            "a study makes and watches its own runs; leave out --dry_run and --detach",
        ));
    }
    Ok(Case::new(&request.target, request.spec))
}

/// The same command line, with `--flamegraph` if that is wanted and it has none.
fn with_sampling(template: &[String], is_wanted: bool) -> Vec<String> {
    const FLAG: &str = "--flamegraph";

    let mut words = template.to_vec();
    let mut flags = template.iter().take_while(|word| *word != "--");
    if is_wanted && !flags.any(|word| word == FLAG) {
        words.insert(1, FLAG.into());
    }
    words
}

/// The runs in a folder that completed. The user is told of the others.
fn completed_runs(dir: impl Into<PathBuf>) -> Result<Vec<Run>> {
    let mut remarks = Remarks::default();
    let mut runs = Run::find(&[dir.into()], &mut remarks).map_err(usage)?;
    remarks.warnings.iter().for_each(ui::warn);
    runs.retain(|run| {
        let has_completed = run.has_completed() == Some(true);
        if !has_completed {
            ui::warn(format_args!("{} is not a completed run", run.stem()));
        }
        has_completed
    });
    Ok(runs)
}
