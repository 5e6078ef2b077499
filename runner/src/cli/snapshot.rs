//! `runner snapshot`: the guests that `--save` has left on a host.

use std::io::{self, Write};

use anyhow::Result;
use formats::event::SnapshotStatus;
use formats::paths::SNAPSHOTS;
use indicatif::HumanBytes;
use plotting::{Cell, Table};

use crate::error::usage;
use crate::exec::supervisor;
use crate::target::Target;
use crate::{parse, ui};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a host's snapshots, or show one.
    Ls {
        #[command(flatten)]
        target: Target,
        #[arg(value_parser = parse::snapshot_name)]
        name: Option<String>,
        /// Print data in place of a table.
        #[arg(long)]
        json: bool,
    },
    /// Remove a snapshot, and any disk that was kept only for it.
    Rm {
        #[command(flatten)]
        target: Target,
        #[arg(value_parser = parse::snapshot_name)]
        name: String,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (target, name) = match &self {
            Self::Ls { target, name, .. } => (target, name.as_ref()),
            Self::Rm { target, name } => (target, Some(name)),
        };
        let host = supervisor::connect_to(target)?;
        let mut snapshots = supervisor::if_it_has(&host, SNAPSHOTS, supervisor::snapshots)?;
        snapshots.retain(|snapshot| name.is_none_or(|name| *name == snapshot.name));
        if let (Some(name), []) = (name, &snapshots[..]) {
            return Err(usage(format_args!(
                "{} has no snapshot named {name}; `runner snapshot ls {target}` lists them",
                target.host
            )));
        }
        match &self {
            Self::Ls { json: true, .. } => {
                writeln!(io::stdout(), "{:#}", serde_json::json!(snapshots))?
            }
            Self::Ls { .. } if snapshots.is_empty() => {
                ui::note(format_args!("{} has no snapshots", target.host))
            }
            Self::Ls { .. } => write!(io::stdout(), "{}", table(&snapshots))?,
            Self::Rm { name, .. } => supervisor::remove_snapshot(&host, name)?,
        }
        Ok(())
    }
}

fn table(snapshots: &[SnapshotStatus]) -> Table {
    let row = |snapshot: &SnapshotStatus| {
        let flags = snapshot.flags.as_deref().unwrap_or("It cannot be read");
        vec![
            Cell::text(&snapshot.name),
            Cell::text(ui::local_time(snapshot.saved)),
            Cell::text(HumanBytes(snapshot.bytes).to_string()),
            Cell::text(flags),
        ]
    };
    Table {
        headings: Table::headings(["Name", "Saved", "Takes", "Restore it with"]),
        rows: snapshots.iter().map(row).collect(),
        caveat: None,
    }
}
