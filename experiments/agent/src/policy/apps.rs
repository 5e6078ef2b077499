//! Starting a study's processes, and setting them to work.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use formats::policy::{App, MONGODB_DIR, Own};
use formats::program::WORK_DIR;
use formats::ycsb::{Server, Ycsb};

use super::own::OwnProcess;
use super::spec::SpecRun;
use super::wrapper;
use super::xz::Xz;
use crate::ycsb::{Client, Report};

pub trait Running: Send {
    /// In the order of [`App::processes`].
    fn pids(&self) -> Vec<u32>;

    /// The part that is timed.
    fn work(&mut self) -> Result<Option<Report>>;

    /// Checks whatever the work could not without being slowed.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn start(app: &App, profiled: &[String]) -> Result<Box<dyn Running>> {
    let own = |own| OwnProcess::start(own, profiled);
    Ok(match app {
        App::Own(which) => Box::new(own(*which)?),
        App::Xz { size, level } => Box::new(Xz::start(size.bytes(), *level, profiled)?),
        App::Spec(spec) => Box::new(SpecRun::start(spec, profiled)?),
        App::Server { load, records } => Box::new(Served {
            client: client(load, *records, profiled)?,
            beside: Vec::new(),
        }),
        App::Mix { load, records } => {
            let bytes = records * load.record_bytes;
            Box::new(Served {
                client: client(load, *records, profiled)?,
                beside: vec![own(Own::Matrix { bytes })?, own(Own::Memhog { bytes })?],
            })
        }
    })
}

/// A way to run `program` as a process that is called `name`.
pub fn alias(program: impl AsRef<Path>, name: &str) -> Result<PathBuf> {
    let link = Path::new("/run").join(name);
    symlink(program, &link)?;
    Ok(link)
}

fn client(load: &Ycsb, records: u64, profiled: &[String]) -> Result<Client> {
    let name = load.server.program();
    let program = match load.server {
        Server::Mongodb => format!("{WORK_DIR}/{MONGODB_DIR}/bin/{name}"),
        Server::Memcached | Server::Redis => name.into(),
    };
    Client::start(load, records, wrapper::command(program, profiled))
}

struct Served {
    client: Client,
    beside: Vec<OwnProcess>,
}

impl Running for Served {
    fn pids(&self) -> Vec<u32> {
        let others = self.beside.iter().flat_map(Running::pids);
        Vec::from_iter([self.client.server_pid()].into_iter().chain(others))
    }

    fn work(&mut self) -> Result<Option<Report>> {
        self.beside.iter_mut().try_for_each(OwnProcess::release)?;
        self.client.load(|_| Ok(()))?;
        let report = self.client.run()?;
        Ok((!report.all().is_empty()).then_some(report))
    }

    fn check(&mut self) -> Result<()> {
        self.beside.iter_mut().try_for_each(Running::check)
    }
}
