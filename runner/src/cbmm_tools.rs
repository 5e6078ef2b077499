//! CBMM's post-processing. No host takes part, so whatever goes wrong lies in the request.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use clap::Subcommand;
use plotting::cbmm::Tool;

use crate::error::usage;
use crate::ui;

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

/// A link to the runner that is named after a tool runs that tool, since a mapper gets no arguments.
pub fn follow_link(mut args: Vec<OsString>) -> Vec<OsString> {
    let name = (args.first()).and_then(|program| Path::new(program).file_stem()?.to_str());
    if let Some(tool) = name.filter(|name| Tool::has_subcommand(name)) {
        let words = ["runner".into(), tool.into()];
        args.splice(..1, words);
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tools_name_stands_for_a_command() {
        let follow = |program: &str| follow_link(vec![program.into(), "-h".into()]);
        assert_eq!(follow("bin/extract-mmu"), ["runner", "extract-mmu", "-h"]);
        assert_eq!(follow("./run"), ["./run", "-h"]);
    }
}
