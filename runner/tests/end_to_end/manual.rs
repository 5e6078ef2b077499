//! The commands that the README and the manual show.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use regex::Regex;
use runner::cli::Cli;
use runner::exp;
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::Lab;

/// A command with one of these needs the reader's files, a terminal or hours.
const BEYOND_A_TEST: [&str; 16] = [
    " --keep ",
    " exec ",
    " cancel ",
    " snapshot rm ",
    " attach ",
    " --detach",
    " setup00003 ",
    " profile ",
    " --mm_econ ",
    "~/",
    "--copy",
    "--restore",
    "{size}",
    "{cores}",
    " shell ",
    " reproduce ",
];

fn pages() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let docs = walkdir::WalkDir::new(top.join("docs")).into_iter();
    let others = ["README.md", "CHANGELOG.md", "kernel-patches/README.md"].map(|it| top.join(it));
    let paths = docs.map(|page| page.unwrap().into_path()).chain(others);
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect::<Vec<_>>()
}

fn commands() -> Vec<Vec<String>> {
    let command = Regex::new(r"(?m)^(?:\$ )?(runner [a-z](?:.*\\\n)*.*)").unwrap();
    let mut commands = Vec::new();
    for (_, text) in pages() {
        let blocks = text.split("```").skip(1).step_by(2);
        let lines = blocks.flat_map(|block| command.captures_iter(block));
        let lines = lines.map(|line| line[1].replace("\"$metric\"", "seconds"));
        commands.extend(lines.map(|line| shlex::split(&line).unwrap()));
    }
    commands.sort();
    commands.dedup();
    commands
}

#[test]
fn every_command_parses() {
    assert!(commands().len() > 30);
    for words in commands() {
        if let Err(error) = Cli::parser().try_get_matches_from(&words) {
            assert!(
                error.to_string().contains("cannot read"),
                "{words:?}: {error}"
            );
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = |c: char| c.is_alphanumeric() || " -_".contains(c);
        (heading.replace(|c| !kept(c), "").trim().to_lowercase()).replace(' ', "-")
    };
    for (page, text) in pages() {
        for link in link.captures_iter(&text) {
            let target = match &link[1] {
                "" => page.clone(),
                path => page.parent().unwrap().join(path),
            };
            assert!(target.exists(), "{page:?}: {}", &link[0]);
            if let Some(wanted) = link.get(2) {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.any(|heading| anchor(heading) == wanted.as_str());
                assert!(is_there, "{page:?}: {}", &link[0]);
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn every_command_for_the_lab_runs_or_reaches_its_workload() {
    let lab = Lab::patched();
    for words in commands() {
        let line = words.join(" ");
        if !line.contains(" lab sim") || BEYOND_A_TEST.iter().any(|sign| line.contains(sign)) {
            continue;
        }
        let mut running =
            lab.start_words(&words[1..].iter().map(|word| &**word).collect::<Vec<_>>());
        let is_own_program = words[1] == "run" || line.contains(" -- ");
        if exp::Command::has_subcommand(&words[1]) && !is_own_program {
            running.await_line("Running the workload");
            kill_process(Pid::from_child(&running.child), Signal::INT).unwrap();
            running.end();
        } else {
            running.end().expect(0, "");
        }
    }
}
