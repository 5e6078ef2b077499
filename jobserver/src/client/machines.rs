//! The file that lists machines for `j machine`.

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::edit::MachineEdit;
use crate::machine;

const LARGEST_FILE: u64 = 1 << 20;

/// Adds the machines of the command's `--file` to those that it names itself.
pub fn read_file(edit: &mut MachineEdit) -> Result<()> {
    let (named, file) = match edit {
        MachineEdit::Add { .. } => return Ok(()),
        MachineEdit::Setup(setup) => (&mut setup.machine, &setup.file),
        MachineEdit::Rm(machines) | MachineEdit::Mv { machines, .. } => {
            (&mut machines.machine, &machines.file)
        }
    };
    let Some(file) = file else { return Ok(()) };
    let read = || {
        let size = file.metadata()?.len();
        ensure!(size <= LARGEST_FILE, "it is over the limit of 1 MiB");
        match String::from_utf8(fs::read(file)?) {
            Ok(text) if !text.contains('\0') => addresses(&text),
            _ => bail!("it is not UTF-8 text; save it as such"),
        }
    };
    named.extend(read().with_context(|| format!("cannot take machines from {}", file.display()))?);
    Ok(())
}

fn addresses(text: &str) -> Result<Vec<String>> {
    let mut addresses = Vec::new();
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let entry = line.split('#').next().unwrap_or(line);
        // A spreadsheet pads a column with separators, and may quote it.
        let address = entry.trim_matches(|c: char| c.is_whitespace() || ",;\"".contains(c));
        if !address.is_empty() {
            machine::check_address(address)
                .with_context(|| format!("line {number} should be one machine, or a # comment"))?;
            addresses.push(address.into());
        }
    }
    ensure!(!addresses.is_empty(), "it lists none");
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        for text in [
            "a:22\nb:22",
            "\u{feff}a:22\r\n\r\n  b:22 # the new one\r\n",
            "# Rack 7\r\"a:22\",\r,\rb:22;\r",
        ] {
            assert_eq!(addresses(text).unwrap(), ["a:22", "b:22"]);
        }
        for text in ["Our machines\na:22", "a:22,b:22", "\n"] {
            assert!(addresses(text).is_err(), "{text}");
        }
    }
}
