//! Remote commands. This is the only place where arguments are quoted.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};

/// Precedes the exit status at the end of stderr. SSH's own status cannot be trusted: libssh2
/// reports 0 when the server sends none, as happens when a command is killed.
pub(super) const STATUS_MARK: &str = "0sim-exit-status:";

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);

/// A program and its arguments, which reach it exactly as given.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cmd {
    words: Vec<String>,
    sudo: bool,
    stdin: Vec<u8>,
    pub(super) deadline: Duration,
}

impl Cmd {
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            words: vec![program.into()],
            sudo: false,
            stdin: Vec::new(),
            deadline: DEFAULT_DEADLINE,
        }
    }

    /// A few lines of `sh` that stop at the first failure. The text is a constant so that values
    /// cannot be pasted into it: pass them as arguments, which it sees as `"$1"` and onwards.
    pub fn script(text: &'static str) -> Self {
        Self::new("sh").args(["-euc", text, "sh"])
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.words.push(arg.into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn sudo(mut self) -> Self {
        self.sudo = true;
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// How long the command may take. The default is two minutes.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = limit;
        self
    }

    pub(super) fn input(&self) -> &[u8] {
        &self.stdin
    }

    /// The command as a shell would need it typed.
    pub fn quoted(&self) -> Result<String> {
        let sudo = self.sudo.then_some(["sudo", "-n", "--"]);
        let words = self.words.iter().map(String::as_str);
        shlex::try_join(sudo.into_iter().flatten().chain(words))
            .context("a command's arguments cannot hold a NUL byte")
    }

    /// The line for the login shell: the command, then a report of its status.
    pub(super) fn reporting_status(&self) -> Result<String> {
        let script = format!(r#"("$@"); echo "{STATUS_MARK}$?" >&2"#);
        let wrapper = Self::new("sh").args(["-c", &script, "sh"]);
        Ok(format!("{} {}", wrapper.quoted()?, self.quoted()?))
    }
}

/// A short form for messages.
impl fmt::Display for Cmd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const WIDTH: usize = 100;

        let words = self.words.iter().flat_map(|word| word.split_whitespace());
        let line = Vec::from_iter(words).join(" ");
        let cut = if line.chars().count() > WIDTH {
            "..."
        } else {
            ""
        };
        write!(f, "{line:.WIDTH$}{cut}")
    }
}
