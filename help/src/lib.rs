//! Ends each `--help` with examples, from one list of command lines.

use clap::Command;

/// A command with many subcommands shows only its first few.
const MOST_SHOWN: usize = 5;

/// The end of the whole program's help.
pub fn first_examples(examples: &str) -> String {
    show(&Vec::from_iter(lines(examples)))
}

/// For the program's `mut_subcommands`: gives `command`, and those below it, their examples.
pub fn add_examples(command: Command, examples: &str) -> Command {
    let runs_it = |line: &&str| line.split(' ').nth(1) == Some(command.get_name());
    let lines = Vec::from_iter(lines(examples).filter(runs_it));
    add(command, &lines)
}

fn add(command: Command, lines: &[&str]) -> Command {
    if lines.is_empty() {
        return command;
    }
    // A command's own arguments may come before its subcommand.
    let children = Vec::from_iter(lines.iter().map(|line| {
        let mut words = line
            .split(' ')
            .skip_while(|word| *word != command.get_name());
        words.find(|word| command.find_subcommand(word).is_some())
    }));
    command.after_help(show(lines)).mut_subcommands(|child| {
        let own =
            (lines.iter().zip(&children)).filter(|(_, name)| **name == Some(child.get_name()));
        let own = Vec::from_iter(own.map(|(line, _)| *line));
        add(child, &own)
    })
}

fn show(lines: &[&str]) -> String {
    match &lines[..lines.len().min(MOST_SHOWN)] {
        [line] => format!("Example:\n  {line}"),
        lines => format!("Examples:\n  {}", lines.join("\n  ")),
    }
}

fn lines(examples: &str) -> impl Iterator<Item = &str> {
    examples.trim().lines().map(str::trim)
}

/// For tests: the commands that have no example, and the examples that do not parse.
pub fn faults(command: &Command, examples: &str) -> Vec<String> {
    let parse = |line| {
        (command.clone())
            .try_get_matches_from(shlex::split(line)?)
            .err()
    };
    let errors = lines(examples)
        .filter_map(parse)
        .map(|error| error.to_string());
    errors.chain(bare(command)).collect()
}

fn bare(command: &Command) -> Vec<String> {
    let is_bare = command.get_after_help().is_none() && !command.is_hide_set();
    let own = is_bare.then(|| format!("{command} has no example"));
    Vec::from_iter(
        own.into_iter()
            .chain(command.get_subcommands().flat_map(bare)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_goes_to_the_subcommand_that_it_runs() {
        let rest = clap::Arg::new("rest").num_args(0..);
        let tool =
            Command::new("tool").subcommands([Command::new("a").arg(rest), Command::new("b")]);
        let examples = "tool a b\ntool c";
        let tool = tool.after_help(first_examples(examples));
        let tool = tool.mut_subcommands(|command| add_examples(command, examples));
        let faults = faults(&tool, examples);
        assert!(faults.len() == 2 && faults[0].contains("'c'"), "{faults:?}");
        assert_eq!(faults[1], "b has no example");
    }
}
