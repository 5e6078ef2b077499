//! The applications that are a part of the agent. Each is a process of its own, which waits for a
//! line, works, answers with a line, and then stays to be looked at.

use std::io::{self, Read, Write};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use formats::policy::Own;

use super::apps::{self, Running};
use super::{canneal, thp_ubmk, wrapper};
use crate::workloads::matrix::Product;
use crate::workloads::memhog::{Hog, Pages};
use crate::ycsb::Report;

pub const VERB: &str = "app";

pub fn run(own: Own) -> Result<()> {
    let await_line = || anyhow::Ok(io::stdin().read_exact(&mut [0])?);
    await_line()?;
    let stay = || {
        writeln!(io::stdout())
            .map_err(Into::into)
            .and_then(|()| await_line())
    };
    match own {
        Own::ThpUbmk { size, repetitions } => thp_ubmk::run(size, repetitions, stay),
        Own::Canneal { elements } => canneal::run(elements, stay),
        Own::Matrix { bytes } => loop {
            Product::new(bytes, |_| Ok(()))?.compute(1, |_| Ok(true))?;
        },
        Own::Memhog { bytes } => loop {
            Hog::take(bytes, Pages::Pinned, |_| Ok(()))?.check()?;
        },
    }
}

pub struct OwnProcess {
    own: Own,
    child: Child,
}

impl OwnProcess {
    pub fn start(own: Own, profiled: &[String]) -> Result<Self> {
        let child = wrapper::command(apps::alias("/proc/self/exe", own.name())?, profiled)
            .args([VERB, &serde_json::to_string(&own)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        Ok(Self { own, child })
    }

    pub fn release(&mut self) -> Result<()> {
        let stdin = self.child.stdin.as_mut().expect("stdin is piped");
        writeln!(stdin).with_context(|| format!("{} has gone", self.own.name()))
    }
}

impl Running for OwnProcess {
    fn pids(&self) -> Vec<u32> {
        vec![self.child.id()]
    }

    fn work(&mut self) -> Result<Option<Report>> {
        self.release()?;
        let stdout = self.child.stdout.as_mut().expect("stdout is piped");
        if stdout.read(&mut [0])? == 0 {
            bail!("{} ended with {}", self.own.name(), self.child.wait()?);
        }
        Ok(None)
    }

    fn check(&mut self) -> Result<()> {
        let status = match self.own {
            Own::Matrix { .. } | Own::Memhog { .. } => self.child.try_wait()?,
            _ => self.release().and_then(|()| Ok(Some(self.child.wait()?)))?,
        };
        match status.filter(|status| !status.success()) {
            Some(status) => bail!("{} ended with {status}", self.own.name()),
            None => Ok(()),
        }
    }
}

impl Drop for OwnProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
