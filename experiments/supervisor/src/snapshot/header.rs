//! What a snapshot was taken of, and whether it can go on here.

use std::fs;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::node::Node;
use formats::paths::AGENT;
use formats::size::MIB;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use crate::host::probe::Facts;
use crate::plan::GuestPlan;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    ram: u64,
    cores: u32,
    nodes: Vec<Node>,
    huge_pages: bool,
    phys_bits: u32,
    tsc_khz: u64,
    /// The overlay's backing file.
    pub disk: String,
    disk_recipe: String,
    /// The agent in the guest must speak the same protocol as the supervisor.
    agent_hash: u64,
}

impl Header {
    pub fn new(plan: &GuestPlan, host: &Facts, disk: &str) -> Result<Self> {
        let recipe = fs::read_to_string(format!("{disk}.recipe"));
        Ok(Self {
            ram: plan.ram,
            cores: plan.cores,
            nodes: plan.outfit.nodes.clone(),
            huge_pages: plan.huge_pages,
            phys_bits: plan.phys_bits,
            tsc_khz: host.tsc_khz,
            disk: disk.into(),
            disk_recipe: recipe.with_context(|| format!("its disk, {disk}, is gone"))?,
            agent_hash: xxh64(&fs::read(AGENT)?, 0),
        })
    }

    /// Fails unless a guest that was saved with this header can go on as `now`.
    pub fn check(&self, now: &Header) -> Result<()> {
        ensure!(
            self.shape() == now.shape() && self.nodes == now.nodes,
            "its guest has {}; ask for the same",
            self.shape()
        );
        ensure!(
            self.phys_bits == now.phys_bits
                && self.tsc_khz.abs_diff(now.tsc_khz) < now.tsc_khz / 1000,
            "it is from another kind of processor, whose TSC ran at {} kHz; save it again here",
            self.tsc_khz
        );
        ensure!(
            (&self.disk_recipe, self.agent_hash) == (&now.disk_recipe, now.agent_hash),
            "it is from another build of 0sim or of the guest's disk; save it again"
        );
        Ok(())
    }

    fn shape(&self) -> String {
        let (size, cores) = (Size::mib(self.ram / MIB), self.cores);
        let nodes = Vec::from_iter(self.nodes.iter().map(|n| format!(" --node {n}"))).concat();
        let small = if self.huge_pages {
            ""
        } else {
            " --disable_thp"
        };
        format!("--vm_size {size} --cores {cores}{nodes}{small}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_guest_on_a_like_host_goes_on() {
        let saved = Header {
            ram: 1 << 40,
            cores: 2,
            nodes: Vec::new(),
            huge_pages: true,
            phys_bits: 46,
            tsc_khz: 2_000_000,
            disk: "root.img".into(),
            disk_recipe: "a".into(),
            agent_hash: 1,
        };
        let refusal = |change: fn(&mut Header)| {
            let mut now = saved.clone();
            change(&mut now);
            saved.check(&now).err().map(|error| error.to_string())
        };
        assert_eq!(refusal(|now| now.tsc_khz += 100), None);
        let shape = refusal(|now| now.cores = 1).unwrap();
        assert!(shape.contains("--vm_size 1T --cores 2"), "{shape}");
        assert!(refusal(|now| now.tsc_khz = 1_000_000).is_some());
        assert!(refusal(|now| now.disk_recipe.push('b')).is_some());
        assert!(refusal(|now| now.agent_hash = 2).is_some());
    }
}
