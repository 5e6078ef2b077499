//! The build tree. It lasts from one build to the next, so that a change costs seconds.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::Result;

use super::{Config, Series, Source};
use crate::ui::{self, Step};
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};

const CONFIG: &str = "obj/.config";
/// What every configuration starts from. It takes a while to make, so it is kept.
const TINY_CONFIG: &str = "tiny.config";
/// The folder of each self-test, and its program.
const SELF_TESTS: [(&str, &str); 2] =
    [("zerosim", "zerosim_test"), ("kvm", "x86_64/simclock_test")];

pub struct Tree {
    dir: PathBuf,
    _lock: File,
}

impl Tree {
    /// Takes the tree of `source` for this process, unpacking it afresh if the source has changed.
    pub fn open(source: &Source) -> Result<Self> {
        let name = cache::fingerprint([source.path.as_os_str().as_bytes()]);
        let dir = cache::shelf("kernel-trees")?.join(name);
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

    fn reset(&self, source: &Source, step: &Step) -> Result<()> {
        cache::empty_dir(&self.dir)?;
        fs::create_dir(self.dir.join("linux"))?;
        source.unpack(&self.dir.join("linux"))?;
        self.make()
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
    pub fn configure(&self, config: &Config, step: &Step) -> Result<()> {
        let path = self.dir.join(CONFIG);
        let tiny = fs::read_to_string(self.dir.join(TINY_CONFIG))?;
        fs::write(&path, format!("{tiny}{config}"))?;
        self.make()
            .arg("olddefconfig")
            .run_logged(&self.log(), step)?;
        config.verify(&fs::read_to_string(path)?)
    }

    /// Builds, and puts the files of a [`super::Kernel`] in `out`.
    pub fn build(&self, release_suffix: &str, out: &Path, step: &Step) -> Result<()> {
        let staging = tempfile::tempdir()?;
        for targets in [&["bzImage", "modules"][..], &["modules_install"]] {
            self.make()
                // The host runs depmod.
                .args(["DEPMOD=true", "INSTALL_MOD_STRIP=1"])
                .arg(format!("LOCALVERSION={release_suffix}"))
                .env("INSTALL_MOD_PATH", staging.path())
                .args(targets)
                .run_logged(&self.log(), step)?;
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

    /// Builds the series' self-tests, statically, and puts them in `out`.
    pub fn build_self_tests(&self, out: &Path, step: &Step) -> Result<()> {
        self.make().arg("headers").run_logged(&self.log(), step)?;
        let objects = tempfile::tempdir()?;
        for (suite, name) in SELF_TESTS {
            let program = objects.path().join(name);
            command("make")
                .current_dir(self.dir.join("linux/tools/testing/selftests").join(suite))
                .arg(format!("OUTPUT={}", objects.path().display()))
                .args(["KHDR_INCLUDES=-isystem ../../../../../obj/usr/include"])
                .arg("USERLDFLAGS=-static")
                .arg(&program)
                .run_logged(&self.log(), step)?;
            fs::copy(program, out.join(suite))?;
        }
        Ok(())
    }

    fn make(&self) -> Command {
        let jobs = thread::available_parallelism().map_or(1, usize::from);
        let mut make = command("make");
        make.current_dir(self.dir.join("linux"))
            .args(["O=../obj", "ARCH=x86_64", &format!("-j{jobs}")])
            .envs([("KBUILD_BUILD_USER", "0sim"), ("KBUILD_BUILD_HOST", "0sim")]);
        make
    }

    fn log(&self) -> PathBuf {
        self.dir.join("build.log")
    }
}
