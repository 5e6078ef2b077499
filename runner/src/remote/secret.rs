//! Passwords and passphrases. Each is asked for once, and kept in memory for later connections.

use std::collections::BTreeMap;
use std::env;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};

use crate::ui;
use crate::workstation::tool::{Tool, command};

/// By question. `None` records that there is no such secret.
static KNOWN: Mutex<BTreeMap<String, Option<String>>> = Mutex::new(BTreeMap::new());

fn known() -> MutexGuard<'static, BTreeMap<String, Option<String>>> {
    KNOWN.lock().expect("a map does not panic")
}

pub fn is_settled(question: &str) -> bool {
    known().contains_key(question)
}

/// What `find` gave the first time that it succeeded for this question.
pub fn once(
    question: &str,
    find: impl FnOnce() -> Result<Option<String>>,
) -> Result<Option<String>> {
    if let Some(answer) = known().get(question) {
        return Ok(answer.clone());
    }
    let answer = find()?;
    known().insert(question.into(), answer.clone());
    Ok(answer)
}

/// Asks on the terminal or, with none, the program that the environment's `askpass` names.
pub fn ask(question: &str, askpass: &str) -> Result<Option<String>> {
    if let Some(answer) = ui::ask_unseen(question)? {
        return Ok(Some(answer));
    }
    let Some(program) = env::var_os(askpass).filter(|program| !program.is_empty()) else {
        return Ok(None);
    };
    let answer = command(program).arg(question).run();
    let answer = answer.with_context(|| format!("${askpass} gave no answer"))?;
    Ok(answer.lines().next().map(String::from))
}
