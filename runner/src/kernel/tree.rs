//! The build tree. It lasts from one build to the next, so that a change costs seconds.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Config, DistroConfig, Series, Source, toolchain};
use crate::error::usage;
use crate::ui::{self, Step};
use crate::workstation::tool::{Tool, command};
use crate::workstation::{cache, packages};

const CONFIG: &str = "obj/.config";
/// What every configuration starts from. It takes a while to make, so it is kept.
const TINY_CONFIG: &str = "tiny.config";
const SELF_TESTS: &str = "tools/testing/selftests";
/// A build compiles about this many files for every four options that are on.
const FILES_PER_FOUR_OPTIONS: usize = 7;

pub struct Tree {
    dir: PathBuf,
    _lock: File,
}

impl Tree {
    /// Takes the tree of `source` for this process, unpacking it afresh if the source has changed.
    pub fn open(source: &Source) -> Result<Self> {
        Self::open_with_suffix(source, "")
    }

    /// Another tree of the same source, for kernels that share few objects with the usual one.
    pub fn open_for(purpose: &str, source: &Source) -> Result<Self> {
        Self::open_with_suffix(source, &format!("-{purpose}"))
    }

    fn open_with_suffix(source: &Source, suffix: &str) -> Result<Self> {
        let name = cache::fingerprint([source.path.as_os_str().as_bytes()]);
        let dir = cache::shelf("kernel-trees")?.join(name + suffix);
        let _lock = cache::lock(&dir)?;
        let tree = Self { dir, _lock };
        let stamp = tree.dir.join("source-stamp");
        if !fs::read_to_string(&stamp).is_ok_and(|unpacked| unpacked == source.stamp) {
            ui::step("Unpacking the kernel source", |step| {
                tree.reset(source, step)
            })?;
            fs::write(stamp, &source.stamp)?;
        }
        Ok(tree)
    }

    /// Takes a tree that serves any source. It starts as a copy of the usual one, and only files
    /// that differ are ever replaced, so a related source costs a fraction of a build.
    pub fn open_for_guest(name: &str, source: &Source) -> Result<Self> {
        let shelf = cache::shelf("kernel-trees")?;
        let dir = shelf.join(name);
        let _lock = cache::lock(&dir)?;
        let tree = Self { dir, _lock };
        let mut trees = fs::read_dir(shelf)?.flatten().map(|entry| entry.path());
        let is_built = |dir: &PathBuf| {
            let name = dir.file_name().unwrap_or_default().to_string_lossy();
            let is_usual = name.chars().all(|c| c.is_ascii_hexdigit());
            is_usual && dir.join("obj/vmlinux").exists()
        };
        if !tree.dir.exists()
            && let Some(built) = trees.find(is_built)
        {
            ui::step("Copying the kernel's build tree", |_| {
                tree.copy_from(&built)
            })?;
        }
        let stamp = tree.dir.join("source-stamp");
        if !fs::read_to_string(&stamp).is_ok_and(|unpacked| unpacked == source.stamp) {
            fs::create_dir_all(&tree.dir)?;
            fs::write(&stamp, "")?;
            ui::step("Unpacking the kernel source", |step| {
                tree.update(source, step)
            })?;
            fs::write(stamp, &source.stamp)?;
        }
        Ok(tree)
    }

    fn copy_from(&self, other: &Path) -> Result<()> {
        let _lock = cache::lock(other)?;
        let partial = self.dir.with_added_extension("partial");
        cache::empty_dir(&partial)?;
        let mut cp = command("cp");
        cp.args(["-aT", "--reflink=auto"])
            .arg(other)
            .arg(&partial)
            .run()?;

        // Kbuild compiles a file again if its command has changed, and commands name the tree.
        let [old, new] = [other, &self.dir].map(|dir| format!("{}/", dir.display()));
        let mut find = command("find");
        find.arg(partial.join("obj")).args([
            "-name", "*.cmd", "-o", "-name", ".*.d", "-o", "-name", "Makefile",
        ]);
        for record in find.run()?.lines() {
            fs::write(record, fs::read_to_string(record)?.replace(&old, &new))?;
        }
        Ok(fs::rename(partial, &self.dir)?)
    }

    /// Makes the source the same as `source`, and unpatched.
    fn update(&self, source: &Source, step: &Step) -> Result<()> {
        packages::require(&["rsync"])?;
        // It is there only while the tree is a copy of a clean folder.
        let listing = self.dir.join("source-listing");
        let earlier = fs::read_to_string(&listing).ok();
        earlier.iter().try_for_each(|_| fs::remove_file(&listing))?;
        match earlier.filter(|_| source.is_clean_folder()) {
            Some(earlier) => self.copy_edits(source, &earlier, step)?,
            None => self.copy_all(source, step)?,
        }
        if source.is_clean_folder() {
            fs::write(listing, &source.listing)?;
        }
        Ok(())
    }

    /// Comparing every file would take longer than compiling the few that were edited.
    fn copy_edits(&self, source: &Source, earlier: &str, step: &Step) -> Result<()> {
        self.patch(&Series::default())?;
        Series::forget(&self.dir.join("originals"))?;
        let changed = Vec::from_iter(source.changed_since(earlier)).join("\n");
        let list = self.dir.join("changed");
        fs::write(&list, &changed)?;
        command("rsync")
            .args([
                "--perms",
                "--checksum",
                "--force",
                "--delete-missing-args",
                "--files-from",
            ])
            .args([&list, &source.path, &self.source_dir()])
            .run()?;
        if changed.contains("Kconfig") {
            self.make_tiny_config(step)
        } else {
            Ok(())
        }
    }

    fn copy_all(&self, source: &Source, step: &Step) -> Result<()> {
        let incoming = self.dir.join("incoming/");
        cache::empty_dir(&incoming)?;
        let mut clean = source.path.join("");
        if !source.is_clean_folder() {
            source.unpack(&incoming)?;
            clean.clone_from(&incoming);
        }
        command("rsync")
            .arg("--exclude=/.git")
            .args([
                "--recursive",
                "--links",
                "--perms",
                "--checksum",
                "--delete",
            ])
            .args([&clean, &self.source_dir()])
            .run()?;
        fs::remove_dir_all(incoming)?;
        Series::forget(&self.dir.join("originals"))?;
        self.make_tiny_config(step)
    }

    fn reset(&self, source: &Source, step: &Step) -> Result<()> {
        cache::empty_dir(&self.dir)?;
        fs::create_dir(self.dir.join("linux"))?;
        source.unpack(&self.dir.join("linux"))?;
        self.make_tiny_config(step)
    }

    fn make_tiny_config(&self, step: &Step) -> Result<()> {
        self.make()?
            .arg("tinyconfig")
            .run_logged(&self.log(), step)?;
        fs::copy(self.dir.join(CONFIG), self.dir.join(TINY_CONFIG))?;
        Ok(())
    }

    pub fn source_dir(&self) -> PathBuf {
        self.dir.join("linux")
    }

    pub fn patch(&self, series: &Series) -> Result<()> {
        series.apply(&self.dir.join("linux"), &self.dir.join("originals"))
    }

    /// Kbuild tracks each option on its own, so writing `.config` anew rebuilds nothing by itself.
    /// Returns what Kconfig made of it.
    pub fn configure(&self, config: &Config, step: &Step) -> Result<String> {
        let tiny = fs::read_to_string(self.dir.join(TINY_CONFIG))?;
        self.resolve(&format!("{tiny}{config}"), step)
    }

    /// Starts from `distro` in place of nothing, less the modules that its host has no use for.
    pub fn configure_from(
        &self,
        distro: &DistroConfig,
        config: &Config,
        step: &Step,
    ) -> Result<String> {
        self.resolve(&format!("{}\n{config}", distro.config), step)?;
        let lsmod = self.dir.join("lsmod");
        let lines = distro
            .modules
            .iter()
            .map(|module| format!("{module} 0 0\n"));
        fs::write(&lsmod, lines.collect::<String>())?;
        (self.make()?.arg("localmodconfig").env("LSMOD", lsmod)).run_logged(&self.log(), step)?;
        let trimmed = fs::read_to_string(self.dir.join(CONFIG))?;
        self.resolve(&format!("{trimmed}{config}"), step)
    }

    fn resolve(&self, wanted: &str, step: &Step) -> Result<String> {
        let path = self.dir.join(CONFIG);
        fs::write(&path, wanted)?;
        self.make()?
            .arg("olddefconfig")
            .run_logged(&self.log(), step)?;
        Ok(fs::read_to_string(path)?)
    }

    /// Builds, and puts the files of a [`super::Kernel`] in `out`.
    pub fn build(&self, release_suffix: &str, out: &Path, step: &Step) -> Result<()> {
        let staging = tempfile::tempdir_in(&self.dir)?;
        let config = fs::read_to_string(self.dir.join(CONFIG))?;
        let options = config
            .lines()
            .filter(|line| line.ends_with("=y") || line.ends_with("=m"));
        let total = options.count() * FILES_PER_FOUR_OPTIONS / 4;
        let show_progress = || {
            let done = fs::read_to_string(self.log())
                .unwrap_or_default()
                .matches("\n  CC ")
                .count();
            let message = format!("{done} files compiled, of about {total} in a first build");
            step.progress(done as u64, total.max(done) as u64, message);
        };
        for targets in [&["bzImage", "modules"][..], &["modules_install"]] {
            self.make()?
                // The host runs depmod.
                .args(["DEPMOD=true", "INSTALL_MOD_STRIP=1"])
                .arg(format!("LOCALVERSION={release_suffix}"))
                .env("INSTALL_MOD_PATH", staging.path())
                .args(targets)
                .run_watched(&self.log(), &|_| show_progress())?;
        }
        command("tar")
            .args(["--create", "--owner=0", "--group=0", "--mode=u=rwX,go=rX"])
            .args(["--exclude=build", "--file"])
            .arg(out.join("modules.tar"))
            .arg(".")
            .current_dir(staging.path().join("lib/modules"))
            .run()?;
        for (built, name) in [
            ("arch/x86/boot/bzImage", "bzImage"),
            (".config", "config"),
            ("include/config/kernel.release", "release"),
            ("modules.builtin", "modules.builtin"),
            ("System.map", "System.map"),
        ] {
            fs::copy(self.dir.join("obj").join(built), out.join(name))?;
        }
        Ok(())
    }

    /// Puts `NAME.ko` in `out`. The kernel is built first, for its symbols.
    pub fn build_module(
        &self,
        release_suffix: &str,
        name: &str,
        source: &[u8],
        out: &Path,
        step: &Step,
    ) -> Result<()> {
        let release = format!("LOCALVERSION={release_suffix}");
        (self.make()?.args([&release, "vmlinux", "modules"])).run_logged(&self.log(), step)?;

        let dir = tempfile::tempdir_in(&self.dir)?;
        fs::write(dir.path().join(format!("{name}.c")), source)?;
        fs::write(dir.path().join("Kbuild"), format!("obj-m := {name}.o\n"))?;
        let external = format!("M={}", dir.path().display());
        (self.make()?.args([&release, &external, "modules"]))
            .run_logged(&self.log(), step)
            .map_err(|error| usage(format_args!("{name}.c does not build: {error:#}")))?;
        let module = format!("{name}.ko");
        fs::copy(dir.path().join(&module), out.join(module))?;
        Ok(())
    }

    /// Builds the series' self-tests, statically, and puts them in `out`.
    pub fn build_self_tests(&self, series: &Series, out: &Path, step: &Step) -> Result<()> {
        self.make()?.arg("headers").run_logged(&self.log(), step)?;
        let objects = tempfile::tempdir_in(&self.dir)?;
        let suites = self.source_dir().join(SELF_TESTS);
        let suite_and_name = |file: &&'static str| {
            file.strip_prefix(SELF_TESTS)?
                .strip_prefix('/')?
                .strip_suffix(".c")?
                .split_once('/')
        };
        for (suite, name) in series.files.keys().filter_map(suite_and_name) {
            let program = objects.path().join(name);
            toolchain()?
                .make(&[&suites.join(suite), &self.dir])
                .arg(format!("OUTPUT={}", objects.path().display()))
                .args(["KHDR_INCLUDES=-isystem ../../../../../obj/usr/include"])
                .arg("USERLDFLAGS=-static")
                .arg(&program)
                .run_logged(&self.log(), step)?;
            fs::copy(program, out.join(name.trim_start_matches("x86_64/")))?;
        }
        Ok(())
    }

    fn make(&self) -> Result<Command> {
        let mut make = toolchain()?.make(&[&self.source_dir(), &self.dir]);
        make.args(["O=../obj", "ARCH=x86_64"])
            .envs([("KBUILD_BUILD_USER", "0sim"), ("KBUILD_BUILD_HOST", "0sim")]);
        Ok(make)
    }

    fn log(&self) -> PathBuf {
        self.dir.join("build.log")
    }
}
