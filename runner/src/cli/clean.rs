//! `runner clean`: removing old runs from a host.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use formats::paths::{RESULTS, RUNS};

use crate::error::usage;
use crate::exec::supervisor;
use crate::remote::{Cmd, Shell};
use crate::target::Target;
use crate::{parse, ui};

/// Removes the files in `$1` of each stem on stdin. Stems hold no character that the shell expands.
const REMOVE: &str = r#"while read -r stem; do rm -rf "${1:?}/${stem:?}" "$1/$stem".*; done"#;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    /// One run's name, or the id that ends it.
    #[arg(required_unless_present = "older_than")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run: Option<String>,
    /// Every run that ended more than this long ago, as in 30d.
    #[arg(long = "older_than", value_name = "TIME", value_parser = parse::time)]
    older_than: Option<Duration>,
    /// List the runs, and remove nothing.
    #[arg(long = "dry_run")]
    dry_run: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (target, name) = (&self.target, self.run.as_deref().unwrap_or_default());
        let host = supervisor::connect_to(target)?;
        let age = self.older_than.unwrap_or_default();
        let stems = supervisor::if_it_has(&host, RUNS, |host| supervisor::ended(host, name, age))?;
        if stems.is_empty() && self.older_than.is_none() {
            return Err(usage(format_args!(
                "no run of yours named {name} has ended; `runner status {target}` lists the runs"
            )));
        }
        let lines: String = stems.iter().map(|stem| format!("{stem}\n")).collect();
        write!(io::stdout(), "{lines}")?;
        if !self.dry_run {
            // Results are removed as their owner, since root may have no access to a home on NFS.
            host.run(&Cmd::script(REMOVE).arg(RESULTS).stdin(lines.clone()))?;
            host.run(&Cmd::script(REMOVE).arg(RUNS).stdin(lines).sudo())?;
            let (count, name) = (stems.len(), &target.host);
            ui::note(format_args!("Removed {count} run(s) from {name}"));
        }
        Ok(())
    }
}
