//! The store and the patched KVM as modules, for a kernel that Debian built.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::debian::{self, by_version};
use super::release::{LINUX, Sources};
use super::{Series, embedded, module_names};
use crate::error::Problem;
use crate::ui::{self, Step};
use crate::workstation::apt::{self, Apt, Package};
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};
use crate::workstation::toolchain::Toolchain;

/// What the modules are built from in Debian's source.
const KVM_SOURCE: [&str; 3] = [
    "arch/x86/include/asm/kvm_host.h",
    "arch/x86/kvm",
    "virt/kvm",
];
/// What they are built from in the series, besides its changes to those.
const OWN_SOURCE: [&str; 3] = ["arch/x86/kernel/tcg_int3.c", "include/uapi", "mm/zerosim"];
const MODULES: [&str; 5] = [
    "arch/x86/kernel/tcg_int3.ko",
    "arch/x86/kvm/kvm.ko",
    "arch/x86/kvm/kvm-amd.ko",
    "arch/x86/kvm/kvm-intel.ko",
    "mm/zerosim/zerosim.ko",
];
/// Debugging information would only slow the build.
const MAKE_FLAGS: [&str; 2] = ["KCFLAGS=-g0", "CONFIG_DEBUG_INFO_BTF_MODULES="];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebianKernel {
    pub suite: String,
    /// What `uname -r` prints.
    pub release: String,
    /// Its package's.
    pub version: String,
}

impl DebianKernel {
    /// The one that a new installation of `suite` would get, if it asked for the series' Linux.
    pub fn newest(suite: &str) -> Result<Self> {
        let apt = ui::step("Looking for Debian's kernel", |s| Apt::new(suite, "", s))?;
        let images = apt.search(&format!("^linux-image-{LINUX}[.][^-]*-amd64$"))?;
        let image = images.into_iter().max_by(by_version);
        let Package { name, version, .. } = image.context("Debian has no such kernel")?;
        let (suite, release) = (suite.into(), name["linux-image-".len()..].into());
        Ok(Self {
            suite,
            release,
            version,
        })
    }

    fn key(&self) -> String {
        format!("{}_{}", self.release, self.version)
    }

    /// Fills `dir` with the kernel's headers, and with KVM's source in `linux`.
    fn fetch_kit(&self, dir: &Path, step: &Step) -> Result<()> {
        let (archive, release) = (self.archive(step)?, &self.release);
        let is_ours = |package: &Package| package.version == self.version;
        let headers = archive.0.versions_of(&format!("linux-headers-{release}"));
        let headers = headers.into_iter().find(is_ours);
        let source = archive.list().into_iter().find(is_ours);
        let (headers, source) = headers.zip(source).ok_or_else(|| {
            Problem::new(
                format!("Debian's archive no longer has the headers and source of {release}"),
                "upgrade the host's kernel and reboot",
            )
        })?;

        let is_part = |name: &&String| name.ends_with("-common") || name.contains("-kbuild-");
        let parts = headers.depends.iter().filter(is_part);
        let exactly = |name| format!("{name}={}", self.version);
        let parts: Vec<_> = parts.chain([&headers.name]).map(exactly).collect();
        debian::unpack(&archive.0, &parts, dir, step)?;

        fs::create_dir(dir.join("linux"))?;
        let source = archive.fetch(&source, step)?;
        source.extract(&KVM_SOURCE, &dir.join("linux"))
    }

    fn archive(&self, step: &Step) -> Result<Sources> {
        if !self.version.contains("~bpo") {
            return Apt::new(&self.suite, "", step).map(Sources);
        }
        let backports = apt::sources(&[&format!("{}-backports", self.suite)], "")?;
        let apt = Apt::offline(&backports, "")?;
        apt.update(step).map(|()| Sources(apt))
    }
}

/// Modules that are ready to be compiled.
pub struct ModuleRecipe {
    pub kernel: DebianKernel,
    series: Series,
    kit: PathBuf,
}

impl ModuleRecipe {
    /// Fails with a [`Problem`] if this kernel can have no such modules.
    pub fn new(kernel: DebianKernel) -> Result<Self> {
        let mut series = Series::embedded("host")?.within(&[KVM_SOURCE, OWN_SOURCE].concat());
        series.files.insert("Kbuild", embedded("host/Kbuild")?);
        let release = &kernel.release;
        let kit = cache::entry("kernel-headers", &kernel.key(), |dir| {
            let title = format_args!("Fetching the headers and source of {release}");
            ui::step(title, |step| kernel.fetch_kit(dir, step))
        })?;
        series.try_on(&kit.join("linux")).map_err(|error| {
            let cause = format!("KVM has changed in {release}: {error}");
            Problem::new(cause, "use a newer 0sim")
        })?;
        Ok(Self {
            kernel,
            series,
            kit,
        })
    }

    /// Whether `name`, as `lsmod` spells it, is one of the modules.
    pub fn makes(name: &str) -> bool {
        module_names(&MODULES.join("\n"))
            .iter()
            .any(|it| it == name)
    }

    /// Changes whenever the modules would.
    pub fn key(&self) -> String {
        let kernel = self.kernel.key();
        let inputs = MAKE_FLAGS.into_iter().chain([&*kernel]);
        cache::fingerprint(inputs.chain(self.series.texts()))
    }

    /// Builds the modules, unless the cache has them. Returns a tar archive of them.
    pub fn build(&self) -> Result<PathBuf> {
        let dir = cache::entry("kernel-modules", &self.key(), |dir| {
            let toolchain = Toolchain::of(&self.kernel.suite)?;
            let title = format_args!("Building the modules for {}", self.kernel.release);
            ui::step(title, |step| self.compile(&toolchain, dir, step))
        })?;
        Ok(dir.join("modules.tar"))
    }

    fn compile(&self, toolchain: &Toolchain, out: &Path, step: &Step) -> Result<()> {
        // The tree lasts from one build to the next, so that a change costs seconds.
        let dir = cache::entry("kernel-trees", &self.kernel.key(), |dir| {
            let mut cp = command("cp");
            cp.arg("-at").arg(dir).arg(self.kit.join("linux"));
            cp.run().map(drop)
        })?;
        let (_lock, tree) = (cache::lock(&dir)?, dir.join("linux"));
        self.series.apply(&tree, &dir.join("originals"))?;

        // The flavour's own Makefile includes the common one by its path on a host.
        let headers = |name: &str| self.kit.join(format!("usr/src/linux-headers-{name}"));
        let release = &self.kernel.release;
        let abi = release.split('-').next().unwrap_or(release);
        let mut make = toolchain.make(&[&headers(release), &self.kit, &tree]);
        make.arg("--file")
            .arg(headers(&format!("{abi}-common/Makefile")))
            .arg(format!("M={}", tree.display()))
            .args(MAKE_FLAGS)
            .arg("modules")
            .run_watched(&dir.join("build.log"), &|line| {
                step.status(line.rsplit('/').next().unwrap_or(line));
            })?;

        let mut tar = command("tar");
        tar.args(["--create", "--transform=s,.*/,,", "--mode=644", "--file"]);
        let tar = tar.arg(out.join("modules.tar")).args(MODULES);
        tar.current_dir(tree).run().map(drop)
    }
}
