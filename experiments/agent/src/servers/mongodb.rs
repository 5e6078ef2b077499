//! MongoDB, and as much of its wire protocol as the workloads need.

use std::fs;
use std::process::Command;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use bson::spec::BinarySubtype;
use bson::{Binary, Document, doc};
use formats::program::WORK_DIR;
use formats::ycsb::Server;

use super::{Connection, KeyValue, STARTED};

const OP_MSG: u32 = 2013;
/// Length, request, reply, operation and flags, then the kind of the one section.
const HEADER_BYTES: usize = 5 * 4 + 1;
const COLLECTION: &str = "usertable";

pub struct Mongodb(Connection);

impl Mongodb {
    pub fn start(mut server: Command) -> Result<Self> {
        let data = format!("{WORK_DIR}/db{}", STARTED.load(Ordering::Relaxed));
        fs::create_dir_all(&data)?;
        server.args(["--dbpath", &data, "--quiet", "--nounixsocket", "--bind_ip"]);
        Connection::open(Server::Mongodb, &mut server)?
            .require_huge_pages()
            .map(Self)
    }

    fn ask(&mut self, mut command: Document) -> Result<Document> {
        command.insert("$db", "ycsb");
        let body = command.to_vec()?;
        let length = u32::try_from(HEADER_BYTES + body.len())?;
        let header = [length, 0, 0, OP_MSG, 0].map(u32::to_le_bytes);
        self.0.send([header.as_flattened(), &[0], &body])?;

        let header = self.0.read_bytes(HEADER_BYTES)?;
        let length = usize::try_from(u32::from_le_bytes(header[..4].try_into()?))?;
        let body = self.0.read_bytes(length.saturating_sub(HEADER_BYTES))?;
        let reply = Document::from_reader(&body[..])?;
        ensure!(
            reply.get_f64("ok")? == 1.0 && !reply.contains_key("writeErrors"),
            "mongod answered {reply}"
        );
        Ok(reply)
    }
}

impl KeyValue for Mongodb {
    fn pid(&self) -> u32 {
        self.0.process.id()
    }

    fn set(&mut self, key: u64, value: &[u8]) -> Result<()> {
        let value = Binary {
            subtype: BinarySubtype::Generic,
            bytes: value.into(),
        };
        let change =
            doc! { "q": { "_id": key.cast_signed() }, "u": { "v": value }, "upsert": true };
        self.ask(doc! { "update": COLLECTION, "updates": [change] })
            .map(drop)
    }

    fn get(&mut self, key: u64) -> Result<Vec<u8>> {
        let reply =
            self.ask(doc! { "find": COLLECTION, "filter": { "_id": key.cast_signed() } })?;
        let batch = reply.get_document("cursor")?.get_array("firstBatch")?;
        let record = batch.first().and_then(|record| record.as_document());
        let record = record.with_context(|| format!("mongod has lost record {key}"))?;
        Ok(record.get_binary_generic("v")?.clone())
    }
}
