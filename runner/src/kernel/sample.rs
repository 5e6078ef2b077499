//! A part of Linux for a host to compile, so that it is busy during a run.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{Recipe, Tree, toolchain};
use crate::ui;
use crate::workstation::cache;
use crate::workstation::tool::Tool;

const PACK: &str = include_str!("files/pack-sample.sh");
const REBUILD: &str = include_str!("files/rebuild.sh");

pub struct Sample {
    pub archive: PathBuf,
    pub recipe: String,
}

impl Recipe {
    /// Packs the sample, unless the cache has it.
    pub fn sample(&self) -> Result<Sample> {
        let source = self.source()?;
        let recipe = cache::fingerprint([&source.stamp, PACK, REBUILD]);
        let dir = cache::entry("kernel-samples", &recipe, |dir| {
            let tree = Tree::open(&source)?;
            fs::create_dir(dir.join("linux"))?;
            fs::write(dir.join("linux/rebuild.sh"), REBUILD)?;
            ui::step("Packing a kernel for the host to build", |step| {
                let mut pack = toolchain()?.command(&[dir, &tree.source_dir()], "sh");
                pack.args(["-euc", PACK, "sh"]).arg(tree.source_dir());
                pack.run_logged(&dir.join("log"), step)
            })
        })?;
        let archive = dir.join("linux.tar.zst");
        Ok(Sample { archive, recipe })
    }
}
