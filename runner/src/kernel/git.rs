//! Kernel source from a git repository.

use anyhow::Result;

use super::Source;
use crate::error::usage;
use crate::ui;
use crate::workstation::tool::{Tool, command};
use crate::workstation::{cache, packages};

/// Takes the login from the environment, which keeps it out of logs and lists of processes.
const CREDENTIALS: &str =
    r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$LOGIN" "$SECRET"; }; f"#;

pub struct Revision {
    /// A URL, an SSH address or a folder.
    pub repository: String,
    /// A branch, a tag or a commit.
    pub reference: String,
    /// A user's name and token, for HTTPS.
    pub login: Option<(String, String)>,
}

impl Revision {
    /// Checks it out in the cache, without its history.
    pub fn fetch(&self) -> Result<Source> {
        packages::require(&["git"])?;
        let (repository, reference) = (&self.repository, &self.reference);
        let repository = std::fs::canonicalize(repository).unwrap_or(repository.into());
        let name = cache::fingerprint([repository.as_os_str().as_encoded_bytes()]);
        let dir = cache::shelf("kernel-checkouts")?.join(name);
        let _lock = cache::lock(&dir)?;
        let git = || {
            let mut git = command("git");
            git.arg("-C").arg(&dir).env("GIT_TERMINAL_PROMPT", "0");
            git
        };

        command("git").args(["init", "--quiet"]).arg(&dir).run()?;
        ui::step(format_args!("Fetching {reference}"), |step| {
            let mut fetch = git();
            if let Some((user, secret)) = &self.login {
                fetch.args(["-c", "credential.helper=", "-c", CREDENTIALS]);
                fetch.envs([("LOGIN", user), ("SECRET", secret)]);
            }
            fetch.args(["fetch", "--depth=1", "--"]).arg(&repository);
            let log = cache::shelf("logs")?.join("git.log");
            (fetch.arg(reference).run_logged(&log, step)).map_err(|error| {
                usage(format_args!(
                    "cannot fetch {reference}; check the repository and the branch: {error:#}"
                ))
            })?;
            let checkout = ["checkout", "--quiet", "--force", "--detach", "FETCH_HEAD"];
            git().args(checkout).run()
        })?;
        Source::named(&dir)
            .map_err(|_| usage(format_args!("{reference} is not a Linux source tree")))
    }
}
