//! Snapshots of format 1, which did not record their machine and whose agent cannot be asked to
//! make way. Everything here describes the release that wrote them, and must not follow later ones.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use formats::message::{REPLACE_INIT, REPLACEMENT};
use formats::node::Node;
use formats::paths::AGENT;
use formats::size::{GIB, MIB, TIB};
use serde::Deserialize;
use serde_json::{Value, json};

use super::disk::Disk;
use super::header::{self, Header, Processor, Shape};
use crate::qemu::hardware::Hardware;

/// Where the new agent waits on the disk of inputs: far past any archive of the user's.
const AGENT_OFFSET: u64 = TIB - GIB;

#[derive(Deserialize)]
struct OldHeader {
    #[serde(flatten)]
    shape: Shape,
    phys_bits: u32,
    tsc_khz: u64,
    disk: String,
    disk_recipe: String,
}

/// `devices` is the start of QEMU's migration stream.
pub fn migrate(header: &[u8], devices: &[u8]) -> Result<Header> {
    let old: OldHeader = serde_json::from_slice(header)?;
    Ok(Header {
        hardware: hardware(&old, header::machine_type(devices)?),
        shape: old.shape,
        processor: Processor {
            model: None,
            phys_bits: old.phys_bits,
            tsc_khz: old.tsc_khz,
        },
        disk: Disk {
            path: old.disk,
            recipe: old.disk_recipe.trim().into(),
            uuid: None,
        },
        read_only_disks: Vec::new(),
        store_format: 1,
        agent_hash: None,
    })
}

fn hardware(old: &OldHeader, machine: String) -> Hardware {
    let Shape {
        ram,
        cores,
        ref nodes,
        ..
    } = old.shape;
    let backends: Vec<u64> = match nodes[..] {
        [] if ram < 8 * TIB => vec![ram],
        [] => (0..ram.div_ceil(4 * TIB))
            .map(|nth| (ram - nth * 4 * TIB).min(4 * TIB))
            .collect(),
        _ => nodes.iter().map(|node| node.size.bytes()).collect(),
    };
    let sockets = if nodes.is_empty() {
        String::new()
    } else {
        format!(",sockets={cores}")
    };
    let line = format!(
        "-machine hpet=off,pit=off,vmport=off,smm=off,sata=off,smbus=off,i8042=off
         -machine smbios-entry-point-type=64
         -device isa-debugcon,iobase=0x42,readback=0,chardev=no_pit
         -cpu host,host-phys-bits=off,phys-bits={bits},pmu=off,{hidden}
         -smp {cores}{sockets} -m {mib}M {memory}
         -device virtio-blk-pci,drive=root -device virtio-blk-pci,drive=inputs
         -serial chardev:console -device virtio-serial-pci,max_ports=3
         -device virtserialport,chardev=agent,name=org.0sim.agent
         -device virtserialport,chardev=terminal,name=org.0sim.terminal",
        bits = old.phys_bits,
        hidden = "-kvmclock,-kvm-asyncpf,-kvm-asyncpf-int,-kvm-steal-time,-svm,-vmx",
        mib = ram / MIB,
        memory = memory(nodes, backends.len()),
    );
    let words: Vec<&str> = line.split_whitespace().collect();
    let (pairs, _) = words.as_chunks();
    Hardware {
        machine,
        backends,
        options: pairs
            .iter()
            .map(|&[flag, value]| (flag.into(), value.into()))
            .collect(),
    }
}

fn memory(nodes: &[Node], backends: usize) -> String {
    if nodes.is_empty() && backends == 1 {
        return "-machine memory-backend=ram0".into();
    }
    let (mut line, mut next_core) = (String::new(), 0);
    for index in 0..backends {
        line += &format!(" -numa node,memdev=ram{index}");
        if let Some(cores @ 1..) = nodes.get(index).map(|node| u32::from(node.cores)) {
            line += &format!(",cpus={next_core}-{}", next_core + cores - 1);
            next_core += cores;
        }
    }
    for (from, node) in nodes.iter().enumerate() {
        for (to, distance) in node.distances.iter().enumerate() {
            line += &format!(" -numa dist,src={from},dst={to},val={distance}");
        }
    }
    line
}

/// Puts our agent where [`replace_agent`] will look for it.
pub fn stage_agent(inputs: &File) -> Result<()> {
    Ok(inputs.write_all_at(&fs::read(AGENT)?, AGENT_OFFSET)?)
}

/// The request, in the old agent's words, that makes it start ours.
pub fn replace_agent() -> Result<Value> {
    // Job control gives ours a process group of its own, which outlives the command.
    let script = format!(
        "dd if=/dev/vdb of={REPLACEMENT} bs=1M skip={AGENT_OFFSET} count={bytes} \
         iflag=skip_bytes,count_bytes
         chmod +x {REPLACEMENT}
         set -m
         {REPLACEMENT} {REPLACE_INIT} > /dev/console 2>&1 &",
        bytes = fs::metadata(AGENT)?.len()
    );
    let workload = json!({
        "name": "program",
        "words": ["bash", "-ec", script],
        "env": {},
        "terminal": false,
        "collect": [],
    });
    Ok(json!({ "Run": { "workload": workload, "tsc_khz": 1, "monitors": [], "settings": [] } }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAM: &[u8] = b"QEVM\0\0\0\x03\x07\0\0\0\x0apc-q35-7.2";

    fn migrated(ram: u64, nodes: &str) -> Header {
        let header = format!(
            r#"{{"ram":{ram},"cores":2,"nodes":[{nodes}],"huge_pages":true,"phys_bits":46,
            "tsc_khz":2000000,"disk":"/var/lib/0sim/guest/root.img",
            "disk_recipe":"0123456789ab\n","agent_hash":18446744073709551615}}"#
        );
        migrate(header.as_bytes(), STREAM).unwrap()
    }

    fn values(header: &Header, wanted: &str) -> Vec<String> {
        let options = header.hardware.options.iter();
        options
            .filter(|(flag, _)| flag == wanted)
            .map(|(_, value)| value.clone())
            .collect()
    }

    #[test]
    fn a_released_header_gains_its_machine() {
        let split = migrated(9 * TIB, "");
        assert_eq!(split.hardware.machine, "pc-q35-7.2");
        assert_eq!(split.hardware.backends, [4 * TIB, 4 * TIB, TIB]);
        assert!(split.disk.kept_path().unwrap().ends_with("0123456789ab"));

        let nodes = r#"{"size":1073741824,"cores":0,"distances":[10,40]},
            {"size":1073741824,"cores":2,"distances":[30,10]}"#;
        let numa = migrated(2 * GIB, nodes);
        assert_eq!(values(&numa, "-smp"), ["2,sockets=2"]);
        assert_eq!(
            values(&numa, "-numa")[..4],
            [
                "node,memdev=ram0",
                "node,memdev=ram1,cpus=0-1",
                "dist,src=0,dst=0,val=10",
                "dist,src=0,dst=1,val=40"
            ]
        );
    }
}
