//! Spelling a paper's run as the command that would make it, for `--dry_run`.

use anyhow::{Context, Result};
use clap::CommandFactory;
use itertools::Itertools;
use serde_json::{Map, Value};

use crate::exp::Template;
use crate::remote::Cmd;
use crate::spec::RunSpec;
use crate::target::Target;

/// It knows switches, values and lists of numbers or shares, which are all that the papers' runs use.
pub fn of(spec: &RunSpec, target: &Target) -> Result<String> {
    let (runner, params) = (Template::command(), &spec.params);
    let number = params["exp"].as_u64().context("a run has no number")?;
    let name = format!("exp{number:05}");
    let experiment = (runner.find_subcommand(&name)).context("a run has an unknown number")?;
    let mut words = vec![name, target.host.to_string(), target.user.clone()];
    let workload = (params.get("app")).and_then(|app| experiment.find_subcommand(app.as_str()?));
    if let Some(workload) = workload {
        words.push(workload.get_name().into());
        spell(workload, params, &mut words);
    }
    spell(experiment, params, &mut words);
    Cmd::new("runner").args(words).quoted()
}

fn spell(command: &clap::Command, params: &Map<String, Value>, words: &mut Vec<String>) {
    for arg in command.get_arguments() {
        let value = match params.get(arg.get_id().as_str()) {
            Some(Value::Bool(true)) => None,
            Some(Value::Number(number)) => number.as_f64().map(|number| number.to_string()),
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Array(list)) if !list.is_empty() => Some(list.iter().map(listed).join(",")),
            _ => continue,
        };
        let is_default = matches!(&value, Some(it) if arg.get_default_values() == [it.as_str()]);
        if !is_default {
            words.extend(arg.get_long().map(|long| format!("--{long}")));
            words.extend(value);
        }
    }
}

fn listed(value: &Value) -> String {
    (value.get("percent")).map_or_else(|| value.to_string(), |percent| format!("{percent}%"))
}
