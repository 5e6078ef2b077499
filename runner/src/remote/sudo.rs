//! Finding out whether sudo wants a password, and getting it.

use anyhow::{Context, Result, ensure};

use super::{Cmd, Host, Shell, secret};
use crate::error::Problem;

/// sudo and sudo-rs word their refusals differently, so only the status is read.
const WANTS_PASSWORD: &str = r#"[ -u "$(command -v sudo)" ] && ! sudo -kn true"#;

impl Host {
    pub(super) fn has_tried_sudo(&self) -> bool {
        secret::is_settled(&self.sudo_question())
    }

    pub(super) fn note_that_sudo_is_free(&self) -> Result<()> {
        secret::once(&self.sudo_question(), || Ok(None)).map(drop)
    }

    fn sudo_question(&self) -> String {
        let (name, user) = (self.name(), &self.endpoint.user);
        format!("The password for sudo of {user} on {name}: ")
    }

    /// `None` if sudo needs none, or is not there to take one.
    pub(super) fn sudo_password(&self) -> Result<Option<String>> {
        let (name, user) = (self.name(), &self.endpoint.user);
        let question = self.sudo_question();
        secret::once(&question, || {
            if !self.test(&Cmd::script(WANTS_PASSWORD))? {
                return Ok(None);
            }
            let password = secret::ask(&question, "SUDO_ASKPASS")?.context(Problem::new(
                format!("sudo on {name} wants the password of {user}"),
                "run this on a terminal, or set SUDO_ASKPASS to a program that prints it",
            ))?;
            // This way it is tried once. Three failures may lock the account.
            let trial = Cmd::new("sudo").args(["-kS", "-p", "", "true"]);
            let trial = self.output(&trial.stdin(format!("{password}\n")))?;
            let reason =
                (trial.stderr.trim().lines().next()).map_or("it gave no reason", str::trim);
            let cause = format!("sudo on {name} refused {user} with that password ({reason})");
            let remedy = "check the password, and that the account may use sudo";
            ensure!(trial.status == 0, Problem::new(cause, remedy));
            Ok(Some(password))
        })
    }
}
