//! `j machine`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::cli::{self, MachineCommand as Command};
use super::{change, confirm, create, limit, list, print, print_json};
use crate::job::Spec;
use crate::machine::{self, Machine};
use crate::protocol::{Machines, Request, Setup};
use crate::transport::Endpoint;

const LARGEST_FILE: u64 = 1 << 20;

pub fn run(server: &Endpoint, command: Command) -> Result<()> {
    match command {
        Command::Add { addr, class } => confirm(
            server,
            &Request::AddMachine {
                address: addr,
                class,
            },
        ),
        Command::Ls(format) => {
            let machines: Vec<Machine> = server.ask(&Request::Machines)?;
            if format.json {
                print_json(&machines)
            } else {
                print(list::machine_table(&machines)?.lines())
            }
        }
        Command::Rm(machines) => change(server, &Request::RemoveMachines(selected(machines)?)),
        Command::Mv {
            new_class,
            machines,
        } => change(
            server,
            &Request::MoveMachines(selected(machines)?, new_class),
        ),
        Command::Setup(setup) => set_up(server, setup),
    }
}

fn selected(machines: cli::Machines) -> Result<Machines> {
    Ok(Machines {
        addresses: [machines.machine, listed(machines.file.as_deref())?].concat(),
        classes: machines.class,
    })
}

fn set_up(server: &Endpoint, mut setup: cli::Setup) -> Result<()> {
    let mut addresses = [setup.machine, listed(setup.file.as_deref())?].concat();
    if setup.existing {
        let mut pool: Vec<Machine> = server.ask(&Request::Machines)?;
        let is_class = |name: &String| pool.iter().any(|machine| machine.class == *name);
        let class = match &setup.commands[..] {
            [first, _, ..] if is_class(first) => Some(setup.commands.remove(0)),
            _ => setup.class.clone().filter(is_class),
        };
        pool.retain(|machine| class.as_ref().is_none_or(|class| machine.class == *class));
        addresses.extend(pool.into_iter().map(|machine| machine.address));
    }
    let setup = Setup {
        addresses,
        spec: Spec {
            commands: setup.commands,
            notify: setup.common.notify,
            ..Spec::default()
        },
        class: setup.class,
        timeout: limit(setup.common.timeout),
        stagger: setup.stagger,
    };
    create(server, &Request::Setup(setup))
}

fn listed(file: Option<&Path>) -> Result<Vec<String>> {
    let Some(file) = file else {
        return Ok(Vec::new());
    };
    let read = || {
        ensure!(
            file.metadata()?.len() <= LARGEST_FILE,
            "it is over the limit of 1 MiB"
        );
        let text = String::from_utf8(fs::read(file)?)
            .ok()
            .filter(|text| !text.contains('\0'));
        addresses(&text.context("it is not UTF-8 text; save it as such")?)
    };
    read().with_context(|| format!("cannot take machines from {}", file.display()))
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
