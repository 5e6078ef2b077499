//! Finding out whether sudo wants a password, and getting it.

use anyhow::{Context, Result, ensure};

use super::{Cmd, Host, secret};
use crate::error::Problem;

impl Host {
    /// `None` if sudo needs none, or would refuse whatever it was given.
    pub(super) fn sudo_password(&self) -> Result<Option<String>> {
        let (name, user) = (self.name(), &self.endpoint.user);
        let question = format!("The password for sudo of {user} on {name}: ");
        secret::once(&question, || {
            let unaided = Cmd::new("env").args(["LC_ALL=C", "sudo", "-kn", "true"]);
            if !self
                .output(&unaided)?
                .stderr
                .contains("password is required")
            {
                return Ok(None);
            }
            let password = secret::ask(&question, "SUDO_ASKPASS")?.context(Problem::new(
                format!("sudo on {name} wants the password of {user}"),
                "run this on a terminal, or set SUDO_ASKPASS to a program that prints it",
            ))?;
            // This way it is tried once. Three failures may lock the account.
            let trial = Cmd::new("sudo").args(["-kS", "true"]);
            ensure!(
                self.output(&trial.stdin(format!("{password}\n")))?.status == 0,
                Problem::new(
                    format!("sudo on {name} refused {user} with that password"),
                    "check the password, and that the account may use sudo",
                )
            );
            Ok(Some(password))
        })
    }
}
