//! What a snapshot was taken of, and all that it needs in order to go on.

use std::fs;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::node::Node;
use formats::paths::AGENT;
use formats::size::MIB;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use super::disk::{Disk, Disks};
use crate::host::probe::Facts;
use crate::plan::GuestPlan;
use crate::qemu::hardware::Hardware;
use crate::store;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub shape: Shape,
    pub processor: Processor,
    pub hardware: Hardware,
    /// The overlay's backing file.
    pub disk: Disk,
    /// The kernel's modules and the layers of packages.
    #[serde(default)]
    pub read_only_disks: Vec<Disk>,
    /// The [`store::IMAGE_FORMAT`] of its frames.
    pub store_format: u32,
    /// Of the agent in the guest; `None` for one that predates `Request::Replace`.
    pub agent_hash: Option<u64>,
}

/// What the user must ask for again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub ram: u64,
    pub cores: u32,
    pub nodes: Vec<Node>,
    pub huge_pages: bool,
}

/// What the guest has learned of the host's processor, and relies on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Processor {
    /// `None` if it was not recorded.
    pub model: Option<String>,
    /// The guest's address width.
    pub phys_bits: u32,
    pub tsc_khz: u64,
}

impl Header {
    /// `devices` is QEMU's migration stream.
    pub fn new(
        plan: &GuestPlan,
        host: &Facts,
        hardware: &Hardware,
        disks: &Disks,
        devices: &[u8],
    ) -> Result<Self> {
        Ok(Self {
            shape: Shape::of(plan),
            processor: Processor {
                model: Some(host.processor_model.clone()),
                phys_bits: plan.phys_bits,
                tsc_khz: host.tsc_khz,
            },
            hardware: Hardware {
                machine: machine_type(devices)?,
                ..hardware.clone()
            },
            disk: Disk::at(&disks.root)?,
            read_only_disks: disks
                .read_only
                .iter()
                .map(|path| Disk::at(path))
                .collect::<Result<_>>()?,
            store_format: store::IMAGE_FORMAT,
            agent_hash: Some(agent_hash()?),
        })
    }

    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        [&self.disk].into_iter().chain(&self.read_only_disks)
    }

    /// Gives each of its disks a name that lasts, and returns those.
    pub fn keep_disks(&self) -> Result<Disks> {
        let keep = |disk: &Disk| Ok(disk.keep()?.display().to_string());
        Ok(Disks {
            root: keep(&self.disk)?,
            read_only: self
                .read_only_disks
                .iter()
                .map(keep)
                .collect::<Result<_>>()?,
        })
    }

    /// Fails unless the guest can go on as `plan` on `host`.
    pub fn check(&self, plan: &GuestPlan, host: &Facts) -> Result<()> {
        ensure!(
            self.shape == Shape::of(plan),
            "its guest has {}; ask for the same",
            self.shape.flags()
        );
        let Processor {
            model,
            phys_bits,
            tsc_khz,
        } = &self.processor;
        ensure!(
            model
                .as_ref()
                .is_none_or(|model| *model == host.processor_model)
                && *phys_bits == plan.phys_bits
                && tsc_khz.abs_diff(host.tsc_khz) < host.tsc_khz / 1000,
            "it is from another kind of processor ({}{phys_bits} address bits, a TSC of {tsc_khz} \
             kHz); restore it on one of those, or save it again here",
            model
                .as_ref()
                .map(|model| format!("{model}, "))
                .unwrap_or_default()
        );
        ensure!(
            self.store_format <= store::IMAGE_FORMAT,
            "its memory was stored by a later 0sim; use that one"
        );
        Ok(())
    }
}

impl Shape {
    fn of(plan: &GuestPlan) -> Self {
        Self {
            ram: plan.ram,
            cores: plan.cores,
            nodes: plan.vm.nodes.clone(),
            huge_pages: plan.huge_pages,
        }
    }

    pub fn flags(&self) -> String {
        let (size, cores) = (Size::mib(self.ram / MIB), self.cores);
        let nodes: String = self
            .nodes
            .iter()
            .map(|node| format!(" --node {node}"))
            .collect();
        let small = if self.huge_pages {
            ""
        } else {
            " --disable_thp"
        };
        format!("--vm_size {size} --cores {cores}{nodes}{small}")
    }
}

pub fn agent_hash() -> Result<u64> {
    Ok(xxh64(&fs::read(AGENT).context(AGENT)?, 0))
}

/// The versioned machine type, which a migration stream names in its first section.
pub fn machine_type(stream: &[u8]) -> Result<String> {
    /// The magic number, the stream's version, and the tag of its configuration.
    const START: &[u8] = b"QEVM\0\0\0\x03\x07";

    let name = || {
        let (length, rest) = stream.strip_prefix(START)?.split_first_chunk()?;
        let name = rest.get(..u32::from_be_bytes(*length) as usize)?;
        String::from_utf8(name.into()).ok()
    };
    name().context("QEMU's state does not name its machine type")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::{guest_plan, job};

    #[test]
    fn only_another_shape_or_processor_is_refused() {
        let host = Facts::example(2);
        let plan = guest_plan(&job("1T"), &host);
        let saved = Header {
            shape: Shape::of(&plan),
            processor: Processor {
                model: Some(host.processor_model.clone()),
                phys_bits: 46,
                tsc_khz: host.tsc_khz + 100,
            },
            hardware: Hardware {
                machine: "pc-q35-2.4".into(),
                backends: Vec::new(),
                options: Vec::new(),
            },
            disk: Disk {
                path: "elsewhere".into(),
                recipe: "another".into(),
                uuid: None,
            },
            read_only_disks: Vec::new(),
            store_format: 1,
            agent_hash: None,
        };
        let refusal = |size, change: fn(&mut Facts)| {
            let mut host = host.clone();
            change(&mut host);
            let verdict = saved.check(&guest_plan(&job(size), &host), &host);
            verdict.err().map(|error| error.to_string())
        };
        assert_eq!(refusal("1T", |_| {}), None);
        assert!(
            refusal("64", |_| {})
                .unwrap()
                .contains("--vm_size 1T --cores 1")
        );
        assert!(refusal("1T", |host| host.tsc_khz /= 2).is_some());
        assert!(refusal("1T", |host| host.processor_model.push('x')).is_some());
    }

    #[test]
    fn the_machine_type_is_read_from_the_stream() {
        let stream = b"QEVM\0\0\0\x03\x07\0\0\0\x0apc-q35-7.2\x05";
        assert_eq!(machine_type(stream).unwrap(), "pc-q35-7.2");
        assert!(machine_type(&stream[..20]).is_err());
    }
}
