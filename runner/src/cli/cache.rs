//! `runner cache`: what the workstation holds, and letting go of it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanDuration};
use itertools::Itertools;

use crate::lab::Lab;
use crate::workstation::cache;
use crate::workstation::tool::{Tool, script};
use crate::{parse, ui};

#[derive(clap::Args)]
pub struct Command {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List it. This is the default.
    Show,
    /// Remove what no lab and no other runner is using. It is built again when it is needed.
    Prune {
        /// Only what has not been used for this long, as in 30d.
        #[arg(long = "unused_for", value_name = "TIME", value_parser = parse::time)]
        unused_for: Option<Duration>,
    },
}

struct Entry {
    path: PathBuf,
    bytes: u64,
    unused_for: Duration,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let root = cache::shelf("")?;
        let mut entries = entries(&root)?;
        let mut verb = "in";
        if let Some(Action::Prune { unused_for }) = self.action {
            verb = "removed from";
            let needed: Vec<_> = Lab::all()?.iter().map(Lab::base_image).try_collect()?;
            entries.retain(|entry| Some(entry.unused_for) >= unused_for);
            let mut removed = Vec::new();
            for entry in entries {
                let is_in_entry = |image: &PathBuf| image.starts_with(&entry.path);
                if !needed.iter().flatten().any(is_in_entry) && cache::remove(&entry.path)? {
                    removed.push(entry)
                } else {
                    ui::note(format_args!("{} is in use", entry.path.display()))
                }
            }
            entries = removed;
        }

        let mut stdout = io::stdout().lock();
        for entry in &entries {
            let size = HumanBytes(entry.bytes).to_string();
            let age = HumanDuration(entry.unused_for);
            let name = entry.path.strip_prefix(&root)?.display().to_string();
            writeln!(stdout, "{size:>11}  {name:34} last used {age} ago")?;
        }
        let total = HumanBytes(entries.iter().map(|entry| entry.bytes).sum()).to_string();
        Ok(writeln!(stdout, "{total:>11}  {verb} {}", root.display())?)
    }
}

fn entries(root: &Path) -> Result<Vec<Entry>> {
    let folders = |dir: &Path| -> Result<Vec<PathBuf>> {
        let paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<Result<Vec<_>>>()?;
        paths.retain(|path| path.is_dir());
        paths.sort();
        Ok(paths)
    };
    let mut entries = Vec::new();
    for shelf in folders(root)? {
        for path in folders(&shelf)? {
            // A build in progress may take files from under `du`, which then fails but still counts.
            let du = r#"du --summarize --block-size=1 "$1" | cut -f 1"#;
            let bytes = script(du).arg(&path).run()?;
            entries.push(Entry {
                bytes: bytes.trim().parse().context("du gave no size")?,
                unused_for: cache::unused_for(&path)?,
                path,
            });
        }
    }
    Ok(entries)
}
