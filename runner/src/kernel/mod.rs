//! Building the patched kernel on the workstation. One image serves as host and as guest, unless
//! the guest is given one of its own.

mod config;
mod git;
mod sample;
mod series;
mod source;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

use crate::ui;
use crate::workstation::{cache, packages};
use config::Config;
pub use git::Revision;
pub use sample::Sample;
use series::Series;
pub use source::Source;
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
    /// The options that must take effect.
    required: Config,
    /// It is built in the guests' tree, which leaves the host's as it is.
    for_guest: bool,
}

impl Recipe {
    pub fn new(options: &KernelOptions) -> Result<Self> {
        let config = Config::embedded_with(&options.fragments)?;
        Ok(Self {
            source: options.source.as_deref().map(Source::named).transpose()?,
            series: Series::embedded("host")?,
            required: config.clone(),
            config,
            for_guest: false,
        })
    }

    /// The usual kernel with the guest series on top, so that little has to be compiled again.
    pub fn instrumented(source: Option<&Path>) -> Result<Self> {
        let usual = Self::new(&KernelOptions {
            source: source.map(Into::into),
            fragments: Vec::new(),
        })?;
        usual.with_guest_series()
    }

    /// A guest kernel from any source. The usual options are only offered, since another version
    /// may not have them all, but those in the fragment `options` must take effect.
    pub fn custom(source: Source, instrumented: bool, options: &str) -> Result<Self> {
        let mut recipe = Self {
            source: Some(source),
            series: Series::default(),
            config: Config::default(),
            required: Config::default(),
            for_guest: true,
        };
        recipe.config.merge(embedded("config/base.config")?)?;
        recipe.require(options)?;
        let essential = embedded("guest/essential.config")?;
        recipe.required.check_against(essential)?;
        recipe.require(essential)?;
        match instrumented {
            true => recipe.with_guest_series(),
            false => Ok(recipe),
        }
    }

    fn with_guest_series(mut self) -> Result<Self> {
        self.series.append(Series::embedded("guest")?);
        self.require(embedded("guest/guest.config")?)?;
        self.for_guest = true;
        Ok(self)
    }

    fn require(&mut self, fragment: &str) -> Result<()> {
        self.config.merge(fragment)?;
        self.required.merge(fragment)
    }

    /// Builds the kernel, unless the cache has it.
    pub fn build(&self) -> Result<Kernel> {
        let dir = self.cached("kernels", "Building the kernel", |tree, key, dir, step| {
            self.required.verify(&tree.configure(&self.config, step)?)?;
            tree.build(&format!("-0sim-{key}"), dir, step)
        })?;
        let release = fs::read_to_string(dir.join("release"))?.trim().into();
        Ok(Kernel { dir, release })
    }

    /// Builds the patches' self-tests: static programs to run as root on the host.
    pub fn build_self_tests(&self) -> Result<Vec<PathBuf>> {
        let title = "Building the kernel's self-tests";
        let dir = self.cached("kernel-self-tests", title, |tree, _, dir, step| {
            tree.build_self_tests(dir, step)
        })?;
        fs::read_dir(dir)?.map(|file| Ok(file?.path())).collect()
    }

    /// The cache's folder for this recipe, which `build` fills from the patched tree if need be.
    fn cached(
        &self,
        kind: &str,
        title: &str,
        build: impl FnOnce(&Tree, &str, &Path, &ui::Step) -> Result<()>,
    ) -> Result<PathBuf> {
        let source = self.source.clone().map_or_else(Source::debian, Ok)?;
        let config = self.config.to_string();
        let inputs = [RECIPE_VERSION, &source.stamp, &config];
        let key = cache::fingerprint(inputs.into_iter().chain(self.series.texts()));

        cache::entry(kind, &key, |dir| {
            packages::require(BUILD_PACKAGES)?;
            let tree = match self.for_guest {
                true => Tree::open_for_guest(&source)?,
                false => Tree::open(&source)?,
            };
            ui::step(title, |step| {
                tree.patch(&self.series)?;
                build(&tree, &key, dir, step)
            })
        })
    }
}

fn embedded(path: &str) -> Result<&'static str> {
    let file = KERNEL_PATCHES.get_file(path);
    (file.and_then(|file| file.contents_utf8())).with_context(|| format!("no {path}"))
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
