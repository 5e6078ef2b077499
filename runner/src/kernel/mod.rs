//! Building the patched kernel on the workstation. One image serves as host and as guest.

mod config;
mod series;
mod source;
mod tree;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use crate::ui;
use crate::workstation::{cache, packages};
use config::Config;
use series::Series;
use source::Source;
use tree::Tree;

static KERNEL_PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../kernel-patches");

/// Raise this when the same inputs would give different files.
const RECIPE_VERSION: &str = "1";
const BUILD_PACKAGES: &[&str] = &[
    "bc",
    "bison",
    "flex",
    "gcc",
    "libc6-dev",
    "libelf-dev",
    "libssl-dev",
    "make",
    "patch",
    "xz-utils",
];

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Kernel")]
pub struct KernelOptions {
    /// Linux 6.12 source, as a folder or tarball [default: Debian's linux-source-6.12].
    #[arg(long = "kernel_source", value_name = "PATH")]
    pub source: Option<PathBuf>,

    /// More kernel options, such as the host's drivers, as `CONFIG_NAME=y` lines. May be repeated.
    #[arg(long = "kernel_config", value_name = "FILE")]
    pub fragments: Vec<PathBuf>,
}

/// Everything that decides what kernel comes out, read and checked.
pub struct Recipe {
    source: Option<Source>,
    series: Series,
    config: Config,
}

impl Recipe {
    pub fn new(options: &KernelOptions) -> Result<Self> {
        Ok(Self {
            source: options.source.as_deref().map(Source::named).transpose()?,
            series: Series::embedded("host")?,
            config: Config::embedded_with(&options.fragments)?,
        })
    }

    /// Builds the kernel, unless the cache has it.
    pub fn build(&self) -> Result<Kernel> {
        let source = self.source.clone().map_or_else(Source::debian, Ok)?;
        let config = self.config.to_string();
        let inputs = [RECIPE_VERSION, &source.stamp, &config];
        let key = cache::fingerprint(inputs.into_iter().chain(self.series.texts()));

        let dir = cache::entry("kernels", &key, |dir| {
            packages::require(BUILD_PACKAGES)?;
            let tree = Tree::open(&source)?;
            ui::step("Building the kernel", |step| {
                tree.patch(&self.series)?;
                tree.configure(&self.config, step)?;
                tree.build(&format!("-0sim-{key}"), dir, step)
            })
        })?;
        let release = fs::read_to_string(dir.join("release"))?.trim().into();
        Ok(Kernel { dir, release })
    }
}

/// A finished build.
pub struct Kernel {
    dir: PathBuf,
    /// What `uname -r` prints. It ends in a hash of the recipe.
    pub release: String,
}

impl Kernel {
    pub fn image(&self) -> PathBuf {
        self.dir.join("bzImage")
    }

    pub fn config(&self) -> PathBuf {
        self.dir.join("config")
    }

    /// A tar archive of the folder that belongs in `/lib/modules`.
    pub fn modules(&self) -> PathBuf {
        self.dir.join("modules.tar")
    }

    /// The drivers and file systems in the image itself, by module name.
    pub fn built_in(&self) -> Result<Vec<String>> {
        let paths = fs::read_to_string(self.dir.join("modules.builtin"))?;
        let names = paths.lines().filter_map(|path| path.rsplit('/').next());
        Ok(names
            .map(|name| name.trim_end_matches(".ko").replace('-', "_"))
            .collect())
    }
}
