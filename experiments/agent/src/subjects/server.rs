//! Key-value servers under a YCSB-style load. All get the same load, and the first is timed.

use std::process::Command;

use anyhow::Result;
use formats::Size;
use formats::ycsb::{self, Ycsb};

use super::{Pass, Subject};
use crate::cores;
use crate::sink::Sink;
use crate::trap::Ticket;
use crate::ycsb::Client;

pub struct Servers {
    clients: Vec<Client>,
    tsc_khz: u64,
}

impl Servers {
    pub fn new(
        load: &Ycsb,
        size: Size,
        count: usize,
        tsc_khz: u64,
        sink: &mut Sink,
    ) -> Result<Self> {
        let records = (size.bytes() / load.record_bytes).max(1);
        let clients = (0..count).map(|_| {
            let mut client = Client::start(load, records, Command::new(load.server.program()))?;
            client.load(|done| sink.progress(done, size.bytes()))?;
            Ok(client)
        });
        let clients = clients.collect::<Result<_>>()?;
        Ok(Self { clients, tsc_khz })
    }
}

impl Subject for Servers {
    fn pids(&self) -> Vec<u32> {
        self.clients.iter().map(Client::server_pid).collect()
    }

    fn pass(&mut self, ticket: Option<Ticket>, sink: &mut Sink) -> Result<Pass> {
        let report = cores::in_parallel(&mut self.clients, Client::run)?.swap_remove(0);
        if ticket.is_some() {
            sink.append(ycsb::EXTENSION, report.lines(self.tsc_khz))?;
        }
        let all = report.all();
        Ok(Pass {
            cycles: report.cycles,
            operations: all.len(),
            tail_cycles: Some(all.value_at_quantile(0.99)),
        })
    }
}
