//! What setup needs of a host. Unit tests put a script of answers in its place.

use anyhow::{Result, ensure};

use super::Cmd;

/// What a command that ran to its end left behind.
#[derive(Debug)]
pub struct Output {
    /// As the shell gives it: 128 + N after signal N.
    pub status: u8,
    pub stdout: String,
    /// Only the end, if there was a great deal.
    pub stderr: String,
}

pub trait Shell {
    /// The host as the user named it.
    fn name(&self) -> &str;

    /// Runs `cmd` and leaves its status for the caller to judge.
    fn output(&self, cmd: &Cmd) -> Result<Output>;

    fn write_as_root(&self, path: &str, contents: &[u8], mode: u32) -> Result<()>;

    /// Runs `cmd`, which must succeed, and returns its stdout.
    fn run(&self, cmd: &Cmd) -> Result<String> {
        let output = self.output(cmd)?;
        output.require_success(self.name(), cmd)?;
        Ok(output.stdout)
    }

    /// Runs a command that answers yes with status 0 and no with status 1, such as `test`.
    fn test(&self, cmd: &Cmd) -> Result<bool> {
        let output = self.output(cmd)?;
        if output.status != 1 {
            output.require_success(self.name(), cmd)?;
        }
        Ok(output.status == 0)
    }
}

impl Output {
    pub(super) fn require_success(&self, host: &str, cmd: &Cmd) -> Result<()> {
        let (status, stderr) = (self.status, self.stderr.trim());
        ensure!(
            status == 0,
            "`{cmd}` failed on {host} with status {status}: {stderr}"
        );
        Ok(())
    }
}

#[cfg(test)]
pub mod fake {
    use std::cell::RefCell;

    use super::*;

    /// A command that has an answer's words gets its status and stdout. Any other succeeds silently.
    pub struct FakeHost {
        answers: Vec<(&'static str, u8, &'static str)>,
        pub log: RefCell<Vec<String>>,
    }

    impl FakeHost {
        pub fn answering(answers: &[(&'static str, u8, &'static str)]) -> Self {
            Self {
                answers: answers.into(),
                log: RefCell::default(),
            }
        }

        /// The commands that had these words.
        pub fn ran(&self, words: &str) -> Vec<String> {
            let log = self.log.borrow();
            log.iter()
                .filter(|line| line.contains(words))
                .cloned()
                .collect()
        }
    }

    impl Shell for FakeHost {
        fn name(&self) -> &str {
            "rack7"
        }

        fn output(&self, cmd: &Cmd) -> Result<Output> {
            let line = cmd.quoted()?;
            let answer = self.answers.iter().find(|(words, ..)| line.contains(words));
            let &(_, status, stdout) = answer.unwrap_or(&("", 0, ""));
            self.log.borrow_mut().push(line);
            Ok(Output {
                status,
                stdout: stdout.into(),
                stderr: String::new(),
            })
        }

        fn write_as_root(&self, path: &str, _: &[u8], _: u32) -> Result<()> {
            self.log.borrow_mut().push(format!("write {path}"));
            Ok(())
        }
    }
}
