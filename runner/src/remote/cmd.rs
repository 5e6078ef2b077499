//! Remote commands. This is the only place where arguments are quoted.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

/// Precedes the exit status at the end of stderr. SSH's own status cannot be trusted: libssh2
/// reports 0 when the server sends none, as happens when a command is killed.
pub(super) const STATUS_MARK: &str = "0sim-exit-status:";

/// Precedes the command's stdout. What comes earlier is from the user's profile.
pub(super) const START_MARK: u8 = 0o36;

/// The line between sudo's password and the command's own input.
const INPUT_MARK: &str = "0sim-input-follows";

/// Reads past the line `$0`, so that a password which sudo did not ask for reaches no command.
const SKIP_PASSWORD: &str =
    r#"while read -r line; do [ "$line" != "$0" ] || exec "$@"; done; exit 1"#;

/// Prints the start mark `$0` as root, which shows that sudo has let the command through.
const MARK_START: &str = r#"printf "$0"; exec "$@""#;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);

/// What is known of whether sudo wants a password.
#[derive(Clone, Copy)]
pub(super) enum Sudo<'a> {
    /// The command starts only if it wants none.
    Untried,
    NoPassword,
    Password(&'a str),
}

/// A program and its arguments, which reach it exactly as given.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cmd {
    words: Vec<String>,
    pub(super) sudo: bool,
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

    /// As root, and after any such command that an interrupted runner left going. It must need no
    /// input, or a lost link could leave it holding the lock.
    pub fn alone(self) -> Self {
        let flock = Self::new("flock").args(["--close", "/run/0sim-setup.lock"]);
        let words = flock.args(self.words).words;
        Self { words, ..self }.sudo()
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
        self.quoted_with(&["sudo", "-n", "--"])
    }

    fn quoted_with(&self, sudo: &[&str]) -> Result<String> {
        let sudo = sudo.iter().copied().filter(|_| self.sudo);
        shlex::try_join(sudo.chain(self.words.iter().map(String::as_str)))
            .context("a command's arguments cannot hold a NUL byte")
    }

    /// A line for the login shell, and the start of its input: a script, then any password.
    ///
    /// Only the line has to mean the same to sh, csh and fish. The brackets make a script that
    /// was cut short a syntax error.
    pub(super) fn launch(&self, sudo: Sudo) -> Result<(String, String)> {
        let mark = format!(r"\{START_MARK:o}");
        let marked = |command| format!("printf '{mark}'; ({command})");
        let (command, answer) = match sudo {
            Sudo::Untried => {
                let trying = ["sudo", "-kn", "--", "sh", "-c", MARK_START, &mark];
                (self.quoted_with(&trying)?, String::new())
            }
            Sudo::NoPassword => (marked(self.quoted()?), String::new()),
            // Input is the one way to give a password that sudo and every sudo-rs share. It also
            // keeps the password out of files, arguments and the environment.
            Sudo::Password(password) => {
                let sudo = ["sudo", "-kS", "-p", "", "--"];
                let asking = [&sudo[..], &["sh", "-c", SKIP_PASSWORD, INPUT_MARK]].concat();
                let answer = format!("{password}\n{INPUT_MARK}\n");
                (marked(self.quoted_with(&asking)?), answer)
            }
        };
        let script = format!(r#"{command}; echo "{STATUS_MARK}$?" >&2"#);
        let read = format!("dd bs={} count=1 iflag=fullblock status=none", script.len());
        Ok((format!(r#"sh -c 'eval "$({read})"'"#), script + &answer))
    }
}

/// A short form for messages.
impl fmt::Display for Cmd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const WIDTH: usize = 100;

        let mut words = self.words.iter().flat_map(|word| word.split_whitespace());
        let line = words.join(" ");
        let cut = line.chars().nth(WIDTH).map_or("", |_| "...");
        write!(f, "{line:.WIDTH$}{cut}")
    }
}
