//! From a command as it was typed to the runner's arguments.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub const MACHINE: &str = "{MACHINE}";
/// Linux allows one argument to be twice this long.
pub const LONGEST_COMMAND: usize = 64 << 10;
const LONGEST_LOG_NAME: usize = 200;

pub type Variables = BTreeMap<String, String>;

/// One of a matrix's variables, and the values that it takes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dimension {
    pub name: String,
    pub values: Vec<String>,
}

impl FromStr for Dimension {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, values) = text.split_once('=').context("write NAME=VALUE,VALUE...")?;
        Ok(Self {
            name: name.into(),
            values: values.split(',').map(String::from).collect(),
        })
    }
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        !name.is_empty() && !name.contains(['{', '}']),
        "{name:?} cannot name a variable; write a name without braces"
    );
    ensure!(
        name != "MACHINE",
        "the server fills in {MACHINE}; choose another name"
    );
    Ok(())
}

/// Replaces each `{NAME}` that is known. A value may itself name other variables.
///
/// It gives up soon after the text has grown past [`LONGEST_COMMAND`].
pub fn fill<'a>(template: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
    let once = |text: &str| {
        let mut pieces = text.split('{');
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let known = |(name, rest)| Some([value_of(name)?, rest]);
            filled.extend((piece.split_once('}').and_then(known)).unwrap_or(["{", piece]));
            if filled.len() > LONGEST_COMMAND {
                break;
            }
        }
        filled
    };
    once(&once(template))
}

/// Splits at whitespace, with no shell. `{SPACE}` and `{COMMA}` survive every split.
pub fn words(command: &str) -> Vec<String> {
    let unescape = |word: &str| word.replace("{SPACE}", " ").replace("{COMMA}", ",");
    command.split_whitespace().map(unescape).collect()
}

pub fn log_name(job: impl std::fmt::Display, command: &str) -> String {
    let is_awkward = |c: char| c.is_whitespace() || c.is_control() || "/{}".contains(c);
    let mut name = format!("{job}-{}", command.replace(is_awkward, "_"));
    name.truncate(name.floor_char_boundary(LONGEST_LOG_NAME));
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str, variables: &[(&str, &str)]) -> String {
        let variables: BTreeMap<_, _> = variables.iter().copied().collect();
        fill(template, |name| variables.get(name).copied())
    }

    #[test]
    fn only_known_names_are_replaced() {
        let variables = [("A", "1"), ("HOME", "/{A}"), ("LOOP", "{LOOP}")];
        assert_eq!(
            filled("{A}{X} {{A}} {HOME} {LOOP} }{A", &variables),
            "1{X} {1} /1 {LOOP} }{A"
        );
    }

    #[test]
    fn a_command_cannot_grow_without_bound() {
        let many = "{A}".repeat(10_000);
        let length = filled(&many, &[("A", &many)]).len();
        assert!((LONGEST_COMMAND + 1..2 * LONGEST_COMMAND).contains(&length));
    }

    #[test]
    fn quotes_are_literal_and_placeholders_are_not() {
        assert_eq!(
            words(" a\t'b c'  d{SPACE}e{COMMA}f "),
            ["a", "'b", "c'", "d e,f"]
        );
    }

    #[test]
    fn a_log_name_is_cut_between_characters() {
        assert_eq!(log_name(7, "run ../a {B}"), "7-run_.._a__B_");
        assert_eq!(log_name(10, &"é".repeat(300)).len(), 199);
    }
}
