//! The applications whose code is in the agent. Each runs as `agent app APP`, under its own name,
//! and answers each byte on its input with a line of cycles and operations.

mod adjacency;
mod canneal;
mod graph500;
mod gups;
mod thp_ubmk;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use formats::app::App;

use super::{Application, Pass, alias, wrapper};
use crate::instruments::trap::TrapOnExec;
use crate::sink::Sink;
use crate::tsc;
use crate::workloads::cg;
use crate::workloads::matrix::Product;
use crate::workloads::memhog::{Hog, Pages};

pub const VERB: &str = "app";

const LOAD: u8 = b'l';
const PASS: u8 = b'p';
const CHECK: u8 = b'c';
/// Passes without end, and so without an answer.
const REPEAT: u8 = b'r';

/// A built-in application's data, inside its own process.
trait Benchmark {
    /// Returns the number of operations.
    fn pass(&mut self) -> Result<u64>;

    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A pass that checks its own answer.
impl<F: FnMut() -> Result<u64>> Benchmark for F {
    fn pass(&mut self) -> Result<u64> {
        self()
    }
}

/// The size of each part, and the parts so far.
struct Ballast(u64, Vec<Hog>);

impl Benchmark for Ballast {
    fn pass(&mut self) -> Result<u64> {
        self.1.push(Hog::take(self.0, Pages::ForSwap, |_| Ok(()))?);
        Ok(1)
    }

    fn check(&mut self) -> Result<()> {
        self.1.drain(..).try_for_each(Hog::check)
    }
}

fn load(app: &App) -> Result<Box<dyn Benchmark>> {
    Ok(match *app {
        App::Gups { size, updates } => Box::new(gups::Gups::new(size, updates)?),
        App::Graph500 { size } => Box::new(graph500::Graph::new(size)?),
        App::Cg { size } => Box::new(cg::first_iteration(size)?),
        App::ThpUbmk { size, repetitions } => Box::new(thp_ubmk::Chunks::new(size, repetitions)?),
        App::Canneal { elements } => Box::new(canneal::Netlist::random(elements)),
        App::Matrix { bytes } => {
            Box::new(move || Ok(Product::new(bytes, |_| Ok(()))?.compute(1, |_| Ok(true))? as u64))
        }
        App::Memhog { bytes } => {
            Box::new(move || (Hog::take(bytes, Pages::Pinned, |_| Ok(()))?.check()).map(|()| 1))
        }
        App::Ballast { bytes } => Box::new(Ballast(bytes, Vec::new())),
        _ => bail!("{} is not a part of the agent", app.processes()[0]),
    })
}

/// The application's process. Its first request is [`LOAD`] or [`REPEAT`].
pub fn serve(app: &App) -> Result<()> {
    let mut loaded = None;
    for request in io::stdin().lock().bytes() {
        let benchmark = match &mut loaded {
            Some(benchmark) => benchmark,
            None => loaded.insert(load(app)?),
        };
        let start = tsc::now();
        let operations = match request? {
            PASS => benchmark.pass()?,
            CHECK => benchmark.check().map(|()| 0)?,
            REPEAT => loop {
                benchmark.pass()?;
            },
            _ => 0,
        };
        writeln!(io::stdout(), "{} {operations}", tsc::since(start))?;
    }
    Ok(())
}

/// The instrument's handle on that process. Dropping it kills the process.
pub struct Builtin {
    name: String,
    child: Child,
}

impl Builtin {
    pub fn start(app: &App, profiled: &[String]) -> Result<Self> {
        let name = app.processes()[0];
        let program = alias("/proc/self/exe", name)?;
        let child = wrapper::command(&program, wrapper::profile_of(name, profiled))
            .args([VERB, &serde_json::to_string(app)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let name = name.into();
        Ok(Self { name, child })
    }

    pub fn repeat(&mut self) -> Result<()> {
        self.send(REPEAT)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn work(&mut self) -> Result<Pass> {
        self.ask(PASS)
    }

    pub fn was_killed(&mut self) -> Result<bool> {
        let signal = self.child.try_wait()?.and_then(|status| status.signal());
        Ok(signal == Some(libc::SIGKILL))
    }

    pub fn require_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended with {status}", self.name),
            None => Ok(()),
        }
    }

    fn send(&mut self, request: u8) -> Result<()> {
        let stdin = self.child.stdin.as_mut().expect("stdin is piped");
        (stdin.write_all(&[request])).with_context(|| format!("{} has gone", self.name))
    }

    fn ask(&mut self, request: u8) -> Result<Pass> {
        self.send(request)?;
        let mut answer = String::new();
        BufReader::new(self.child.stdout.as_mut().expect("stdout is piped"))
            .read_line(&mut answer)?;
        match answer.trim_end().split_once(' ') {
            Some((cycles, operations)) => Ok(Pass::new(cycles.parse()?, operations.parse()?)),
            None => bail!("{} ended with {}", self.name, self.child.wait()?),
        }
    }
}

impl Application for Builtin {
    fn pids(&self) -> Vec<u32> {
        vec![self.pid()]
    }

    fn load(&mut self, _: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        self.ask(LOAD).map(drop)
    }

    fn pass(&mut self, _: Option<TrapOnExec>, _: &mut Sink) -> Result<Pass> {
        self.work()
    }

    fn check(&mut self) -> Result<()> {
        self.ask(CHECK).map(drop)
    }
}

impl Drop for Builtin {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
