//! Kernels for hosts and guests: building them on the workstation, or fetching Debian's.

mod config;
pub mod debian;
mod export;
mod git;
mod guest;
mod modules;
pub mod perf;
pub mod release;
mod sample;
mod series;
mod source;
mod tree;
mod upstream;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::job::OwnKernel;
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use crate::ui;
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};
use crate::workstation::toolchain::Toolchain;
use config::Config;
pub use export::export;
pub use git::Revision;
pub use guest::GuestKernel;
pub use modules::{DebianKernel, ModuleRecipe};
pub use sample::Sample;
use series::Series;
pub use source::Source;
use tree::Tree;

static KERNEL_PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../kernel-patches");

/// Raise this when the same inputs would give different files.
const RECIPE_VERSION: &str = "1";
/// The release of Debian whose compiler builds whole kernels.
const COMPILER_SUITE: &str = "bookworm";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Kernel")]
pub struct KernelOptions {
    /// Linux 6.12 source, as a folder or tarball [default: Debian's linux-source-6.12].
    #[arg(long = "kernel_source", value_name = "PATH")]
    pub source: Option<PathBuf>,

    /// More options for the host's kernel, as `CONFIG_NAME=y` lines. May be repeated.
    #[arg(long = "kernel_config", value_name = "FILE")]
    pub fragments: Vec<PathBuf>,

    #[arg(skip)]
    pub addon: Option<Addon>,
}

/// A series to put on top of the host's, and what else the user asks of that kernel.
#[derive(Clone, Debug)]
pub struct Addon {
    /// Its folder in `kernel-patches`, which has a `SERIES.config` and a `tests.config`.
    pub series: &'static str,
    pub source: Option<Source>,
    /// A configuration fragment.
    pub options: String,
}

impl Addon {
    /// The series, with nothing more asked of it.
    pub fn new(series: &'static str) -> Self {
        Self {
            series,
            source: None,
            options: String::new(),
        }
    }
}

/// A distribution's configuration, and the modules that one host has a use for.
#[derive(Clone, Serialize, Deserialize)]
pub struct DistroConfig {
    pub config: String,
    pub modules: BTreeSet<String>,
}

/// What a kernel is for. Each purpose has a build tree of its own.
enum Purpose {
    /// Guests, and a lab that needs no more than they do.
    Shared,
    /// The same with this series on top, which may change every object.
    Addon(&'static str),
    /// A guest kernel, in the tree of this name.
    Guest(&'static str),
    Host(DistroConfig),
}

/// Everything that decides what kernel comes out, read and checked.
pub struct Recipe {
    source: Option<Source>,
    series: Series,
    config: Config,
    /// The options that must take effect.
    required: Config,
    purpose: Purpose,
}

impl Recipe {
    pub fn new(options: &KernelOptions) -> Result<Self> {
        let config = Config::embedded_with(&options.fragments)?;
        let mut recipe = Self {
            source: options.source.as_deref().map(Source::named).transpose()?,
            series: Series::embedded("host")?,
            required: config.clone(),
            config,
            purpose: Purpose::Shared,
        };
        if let Some(addon) = &options.addon {
            recipe.source = addon.source.clone().or(recipe.source);
            recipe.series.append(Series::embedded(addon.series)?);
            recipe.purpose = Purpose::Addon(addon.series);
            recipe.require(embedded(&format!("{}/tests.config", addon.series))?)?;
            recipe.require_of(addon)?;
        }
        Ok(recipe)
    }

    fn require_of(
        &mut self,
        Addon {
            series, options, ..
        }: &Addon,
    ) -> Result<()> {
        self.require(embedded(&format!("{series}/{series}.config"))?)?;
        self.require(options)
    }

    pub fn for_host(options: &KernelOptions, distro: DistroConfig) -> Result<Self> {
        let mut config = Config::default();
        config.merge(embedded("host/essential.config")?)?;
        let config = config.with_files(&options.fragments)?;
        let mut recipe = Self {
            required: config.clone(),
            config,
            purpose: Purpose::Host(distro),
            ..Self::new(options)?
        };
        options
            .addon
            .iter()
            .try_for_each(|addon| recipe.require_of(addon))?;
        Ok(recipe)
    }

    pub fn own(kernel: OwnKernel, source: Option<&Path>) -> Result<Self> {
        let usual = Self::new(&KernelOptions {
            source: source.map(Into::into),
            fragments: Vec::new(),
            addon: (kernel == OwnKernel::Cbmm).then(|| Addon::new(kernel.name())),
        })?;
        if kernel != OwnKernel::Instrumented {
            return Ok(usual);
        }
        // Its tree starts as a copy of the usual one, so little has to be compiled.
        let purpose = Purpose::Guest("instrumented-guests");
        Self { purpose, ..usual }.with_guest_series()
    }

    /// A guest kernel from any source. The usual options are only offered, since another version
    /// may not have them all, but those in the fragment `options` must take effect.
    pub fn custom(source: Source, instrumented: bool, options: &str) -> Result<Self> {
        let mut recipe = Self {
            source: Some(source),
            series: Series::default(),
            config: Config::default(),
            required: Config::default(),
            purpose: Purpose::Guest("guests"),
        };
        recipe.config.merge(embedded("config/base.config")?)?;
        recipe.config.merge(embedded("guest/server.config")?)?;
        recipe.require(options)?;
        let essential = embedded("guest/essential.config")?;
        recipe.required.check_against(essential)?;
        recipe.require(essential)?;
        if instrumented {
            recipe.with_guest_series()
        } else {
            Ok(recipe)
        }
    }

    fn with_guest_series(mut self) -> Result<Self> {
        self.series.append(Series::embedded("guest")?);
        self.require(embedded("guest/guest.config")?)?;
        Ok(self)
    }

    fn require(&mut self, fragment: &str) -> Result<()> {
        self.config.merge(fragment)?;
        self.required.merge(fragment)
    }

    /// Builds the kernel, unless the cache has it.
    pub fn build(&self) -> Result<Kernel> {
        let dir = self.cached("kernels", "Building the kernel", |tree, dir, step| {
            self.configure(tree, step)?;
            tree.build(&self.release_suffix()?, dir, step)
        })?;
        let release = fs::read_to_string(dir.join("release"))?.trim().into();
        Ok(Kernel { dir, release })
    }

    /// The `.config` that a build would have.
    pub fn resolve(&self) -> Result<String> {
        let tree = self.patched_tree(&self.source()?)?;
        ui::step("Configuring the kernel", |step| self.configure(&tree, step))
    }

    fn configure(&self, tree: &Tree, step: &ui::Step) -> Result<String> {
        let resolved = match &self.purpose {
            Purpose::Host(distro) => tree.configure_from(distro, &self.config, step)?,
            _ => tree.configure(&self.config, step)?,
        };
        self.required.verify(&resolved).map(|()| resolved)
    }

    /// Builds the patches' self-tests: static programs to run as root on the host.
    pub fn build_self_tests(&self) -> Result<Vec<PathBuf>> {
        let title = "Building the kernel's self-tests";
        let dir = self.cached("kernel-self-tests", title, |tree, dir, step| {
            tree.build_self_tests(&self.series, dir, step)
        })?;
        fs::read_dir(dir)?.map(|file| Ok(file?.path())).collect()
    }

    /// Builds a module for this kernel from one C file, unless the cache has it.
    pub fn build_module(&self, file: &Path) -> Result<PathBuf> {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let text = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let key = cache::fingerprint([self.key()?.as_bytes(), name.as_bytes(), &text]);
        let dir = cache::entry("own-modules", &key, |dir| {
            let tree = self.patched_tree(&self.source()?)?;
            ui::step(format!("Building the module {name}"), |step| {
                self.configure(&tree, step)?;
                tree.build_module(&self.release_suffix()?, &name, &text, dir, step)
            })
        })?;
        Ok(dir.join(format!("{name}.ko")))
    }

    /// The cache's folder for this recipe, which `build` fills from the patched tree if need be.
    fn cached(
        &self,
        kind: &str,
        title: &str,
        build: impl FnOnce(&Tree, &Path, &ui::Step) -> Result<()>,
    ) -> Result<PathBuf> {
        cache::entry(kind, &self.key()?, |dir| {
            let tree = self.patched_tree(&self.source()?)?;
            ui::step(title, |step| build(&tree, dir, step))
        })
    }

    pub fn release_suffix(&self) -> Result<String> {
        Ok(format!("-0sim-{}", self.key()?))
    }

    fn key(&self) -> Result<String> {
        let source = self.source()?;
        let mut config = self.config.to_string();
        if let Purpose::Host(distro) = &self.purpose {
            config += &serde_json::to_string(distro)?;
        }
        let inputs = [RECIPE_VERSION, &source.stamp, &config];
        Ok(cache::fingerprint(
            inputs.into_iter().chain(self.series.texts()),
        ))
    }

    fn source(&self) -> Result<Source> {
        self.source.clone().map_or_else(release::usual, Ok)
    }

    fn patched_tree(&self, source: &Source) -> Result<Tree> {
        let tree = match self.purpose {
            Purpose::Shared => Tree::open(source)?,
            Purpose::Addon(series) => Tree::open_for(series, source)?,
            Purpose::Guest(name) => Tree::open_for_guest(name, source)?,
            Purpose::Host(_) => Tree::open_for("hosts", source)?,
        };
        tree.patch(&self.series).map(|()| tree)
    }
}

fn toolchain() -> Result<Toolchain> {
    Toolchain::of(COMPILER_SUITE)
}

/// The folders of `kernel-patches` that hold a series.
pub fn series_names() -> impl Iterator<Item = &'static str> {
    let is_series = |dir: &&Dir| KERNEL_PATCHES.contains(dir.path().join("series"));
    KERNEL_PATCHES
        .dirs()
        .filter(is_series)
        .filter_map(|dir| dir.path().to_str())
}

fn embedded(path: &str) -> Result<&'static str> {
    let file = KERNEL_PATCHES.get_file(path);
    (file.and_then(|file| file.contents_utf8())).with_context(|| format!("no {path}"))
}

/// A finished build.
#[derive(Clone)]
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
        Ok(module_names(&paths))
    }

    pub fn loadable(&self) -> Result<Vec<String>> {
        let paths = command("tar").arg("-tf").arg(self.modules()).run()?;
        Ok(module_names(&paths))
    }
}

fn module_names(paths: &str) -> Vec<String> {
    let names = (paths.lines()).filter_map(|path| path.rsplit('/').next()?.strip_suffix(".ko"));
    names.map(|name| name.replace('-', "_")).collect()
}
