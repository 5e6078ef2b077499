//! Key-value servers under a YCSB-style load. All get the same load, and the first is timed.

use anyhow::Result;
use formats::app::{App, MONGODB_DIR};
use formats::program::WORK_DIR;
use formats::ycsb::{Server, Ycsb};

use super::builtin::Builtin;
use super::{Application, Pass, wrapper};
use crate::cores;
use crate::instruments::trap::TrapOnExec;
use crate::sink::Sink;
use crate::ycsb::Client;

pub struct Servers {
    clients: Vec<Client>,
    /// These repeat their work from the start of loading until they are dropped.
    background: Vec<Builtin>,
}

impl Servers {
    pub fn start(load: &Ycsb, records: u64, count: usize, profiled: &[String]) -> Result<Self> {
        let name = load.server.program();
        let program = match load.server {
            Server::Mongodb => format!("{WORK_DIR}/{MONGODB_DIR}/bin/{name}"),
            Server::Memcached | Server::Redis => name.into(),
        };
        let server = || {
            let mut server = wrapper::command(&program, wrapper::profile_of(name, profiled));
            server.envs(
                load.preloads_jemalloc
                    .then_some(("LD_PRELOAD", "libjemalloc.so.2")),
            );
            server
        };
        let clients = (0..count).map(|_| Client::start(load, records, server()));
        Ok(Self {
            clients: clients.collect::<Result<_>>()?,
            background: Vec::new(),
        })
    }

    pub fn start_mix(load: &Ycsb, records: u64, profiled: &[String]) -> Result<Self> {
        let mut servers = Self::start(load, records, 1, profiled)?;
        let bytes = records * load.record_bytes;
        for app in [App::Matrix { bytes }, App::Memhog { bytes }] {
            servers.background.push(Builtin::start(&app, profiled)?);
        }
        Ok(servers)
    }
}

impl Application for Servers {
    fn pids(&self) -> Vec<u32> {
        let servers = self.clients.iter().map(Client::server_pid);
        (servers.chain(self.background.iter().flat_map(Builtin::pids))).collect()
    }

    fn load(&mut self, progress: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        self.background.iter_mut().try_for_each(Builtin::repeat)?;
        (self.clients.iter_mut()).try_for_each(|client| client.load(&mut *progress))
    }

    fn pass(&mut self, _: Option<TrapOnExec>, _: &mut Sink) -> Result<Pass> {
        let report = match &mut self.clients[..] {
            [client] => client.run()?,
            clients => cores::in_parallel(clients, Client::run)?.swap_remove(0),
        };
        let operations = report.all().len();
        Ok(Pass {
            cycles: report.cycles,
            operations,
            requests: (operations > 0).then_some(report),
        })
    }

    fn check(&mut self) -> Result<()> {
        (self.background.iter_mut()).try_for_each(Builtin::require_running)
    }
}
