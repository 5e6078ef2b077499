//! CBMM's post-processing. No host takes part, so whatever goes wrong lies in the request.

use std::io::{self, ErrorKind, Write};

use anyhow::Result;
pub use plotting::cbmm::Tool;

use crate::error::usage;
use crate::{parse, ui};

pub const EXAMPLES: &[&str] = &[
    "bpf-pftrace-percentiles faults.txt 3846 5",
    "check-profile mcf.csv",
    "extract-mmu",
    "extract-ranges",
    "generate-profile2 slices.csv run.eagerprofile mcf.csv --eager_benefit 100000",
    "huge_range_compute 0x7f5707200000 0x7f5987200000 20",
    "process-smaps run.smaps",
    "read-pftrace --cli-only --combined --tail 5 run.pftrace run.rejected 10000",
    "smaps-efficiency run.smaps",
];

/// For `mut_subcommands`. The tools are declared in another crate, which knows nothing of `runner`.
pub fn add_example(command: clap::Command) -> clap::Command {
    let is_own = |line: &&&str| line.split(' ').next() == Some(command.get_name());
    match EXAMPLES.iter().find(is_own) {
        Some(line) => command.after_help(parse::examples(&[line])),
        None => command,
    }
}

pub fn run(tool: Tool) -> Result<()> {
    let mut output = Vec::new();
    let warnings = tool.run(&mut output).map_err(usage)?;
    warnings.iter().for_each(ui::warn);
    match io::stdout().write_all(&output) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
