//! The `%` tokens and `${NAME}` variables that `ssh -G` leaves in its settings.

use std::env;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::Endpoint;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^~/|%.|\$\{\w+\}").expect("the pattern is valid"));

/// Fills in `text` from the setting named `setting`. `more` has tokens that only that one knows.
pub fn expand(
    setting: &str,
    text: &str,
    endpoint: &Endpoint,
    more: &[(&str, &str)],
) -> Result<String> {
    let (mut expanded, mut done) = (String::new(), 0);
    for found in TOKEN.find_iter(text) {
        let token = found.as_str();
        let given = more.iter().find(|(name, _)| *name == token);
        let value = (given.map(|(_, value)| value.to_string())).or_else(|| value(token, endpoint));
        expanded += &text[done..found.start()];
        expanded += &value.with_context(|| {
            let name = &endpoint.name;
            format!("the runner has no value for {token} in the {setting} of {name}; write it out")
        })?;
        done = found.end();
    }
    Ok(expanded + &text[done..])
}

fn value(token: &str, endpoint: &Endpoint) -> Option<String> {
    let home = || Some(dirs::home_dir()?.display().to_string());
    let system = rustix::system::uname();
    let local_name = system.nodename().to_string_lossy();
    Some(match token {
        "%%" => "%".into(),
        "~/" => home()? + "/",
        "%d" => home()?,
        "%h" => endpoint.address.clone(),
        "%i" => rustix::process::getuid().as_raw().to_string(),
        "%k" => (endpoint.host_key_alias.clone()).unwrap_or_else(|| endpoint.name.clone()),
        "%L" => local_name.split('.').next()?.into(),
        "%l" => local_name.into(),
        "%n" => endpoint.name.clone(),
        "%p" => endpoint.port.to_string(),
        "%r" => endpoint.user.clone(),
        "%u" => env::var("LOGNAME").or_else(|_| env::var("USER")).ok()?,
        _ => env::var(token.strip_prefix("${")?.strip_suffix('}')?).ok()?,
    })
}
