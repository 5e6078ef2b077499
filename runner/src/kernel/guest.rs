//! A kernel as a guest boots it: its image, its configuration and its modules.

use std::fs::{self, File};
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpio::NewcBuilder;
use formats::paths;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::{Config, Kernel, embedded};
use crate::error::usage;
use crate::ui;
use crate::workstation::bundle::{self, Bundle, MAIN};
use crate::workstation::tool::{Tool, command, script};
use crate::workstation::{self, Need, cache};

/// Raise this when the same kernel would give different files.
const PACKING_VERSION: &str = "1";
const KIND: &str = "guest-kernels";
/// What the agent loads before it can reach the disk that has the other modules.
const BOOT_MODULES: [&str; 4] = ["virtio_pci", "virtio_blk", "virtio_console", "ext4"];

/// Its recipe is the kernel's release, a space and a key.
pub struct GuestKernel(pub Bundle);

impl GuestKernel {
    pub fn of_build(kernel: &Kernel) -> Result<Self> {
        Self::cached(&kernel.release, |root| {
            let modules = root.join("lib/modules");
            fs::create_dir_all(&modules)?;
            command("tar")
                .arg("-xf")
                .arg(kernel.modules())
                .current_dir(modules)
                .run()?;
            fs::copy(kernel.image(), root.join("vmlinuz"))?;
            fs::copy(kernel.config(), root.join("config"))?;
            Ok(())
        })
    }

    /// A kernel that comes in several packages needs the others beside `deb`.
    pub fn of_deb(deb: &Path) -> Result<Self> {
        let debs = with_companions(deb)?;
        let mut hash = Sha256::new();
        for deb in &debs {
            io::copy(&mut File::open(deb)?, &mut hash)?;
        }
        Self::cached(&format!("{:.12x}", hash.finalize()), |root| {
            unpack(&debs, root)
        })
        .map_err(|error| usage(format_args!("{}: {error:#}", deb.display())))
    }

    /// Unless the cache has `key`, has `fill` put the kernel's files in an empty folder.
    pub(super) fn cached(key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let key = cache::fingerprint([key, PACKING_VERSION]);
        let bundle = Bundle::cached(KIND, &key, |dir| {
            workstation::require(&[Need::GuestKernels])?;
            let root = dir.join("root");
            fs::create_dir(&root)?;
            fill(&root)?;
            let release = ui::step("Packing the guest's kernel", |_| {
                pack(&root, &dir.join(MAIN))
            })?;
            fs::remove_dir_all(root)?;
            Ok(format!("{release} {key}"))
        });
        bundle.map(Self)
    }

    pub fn release(&self) -> &str {
        self.0.recipe.split(' ').next().unwrap_or_default()
    }
}

pub(super) fn unpack(debs: &[PathBuf], root: &Path) -> Result<()> {
    for deb in debs {
        command("dpkg-deb")
            .arg("--extract")
            .args([deb, root])
            .run()?;
    }
    Ok(())
}

/// `deb`, and the packages in its folder that have the same release and version.
fn with_companions(deb: &Path) -> Result<Vec<PathBuf>> {
    const PARTS: [&str; 6] = [
        "image-unsigned",
        "image",
        "binary-unsigned",
        "binary",
        "modules",
        "base",
    ];

    let name = deb.file_name().unwrap_or_default().to_string_lossy();
    let rest = PARTS
        .iter()
        .find_map(|part| name.strip_prefix(&format!("linux-{part}-")));
    let mut debs = vec![deb.to_owned()];
    if let Some(rest) = rest {
        let others = PARTS.map(|part| deb.with_file_name(format!("linux-{part}-{rest}")));
        debs.extend(
            others
                .into_iter()
                .filter(|other| other != deb && other.exists()),
        );
    }
    Ok(debs)
}

/// Makes the bundle's files from those under `root`, and returns the kernel's release.
fn pack(root: &Path, main: &Path) -> Result<String> {
    let beside = |name: fn(&str) -> String| PathBuf::from(name(&main.to_string_lossy()));
    let find = |name: &str| {
        let files = WalkDir::new(root).sort_by_file_name().into_iter().flatten();
        let mut files = files.filter(|entry| entry.file_type().is_file());
        let is_it = |found: &str| found == name || found.starts_with(&format!("{name}-"));
        let file = files.find(|entry| is_it(&entry.file_name().to_string_lossy()));
        file.map(|entry| entry.into_path()).with_context(|| {
            format!(
                "it has no {name}; if the kernel is split, put its linux-binary, linux-modules and \
                 linux-base packages in the same folder"
            )
        })
    };
    fs::rename(find("vmlinuz")?, main)?;
    fs::rename(find("config")?, beside(paths::config_of))?;
    let mut config = Config::default();
    config.merge(&fs::read_to_string(beside(paths::config_of))?)?;
    config.require_enabled(embedded("guest/essential.config")?)?;

    let modules = find("modules.builtin")?.with_file_name("");
    let release = modules.file_name().unwrap_or_default().to_string_lossy();
    // It is `root` or `root/usr`.
    let base = modules.join("../../..");
    command("depmod")
        .arg("--basedir")
        .arg(&base)
        .arg(&*release)
        .run()?;
    fs::write(beside(paths::initrd_of), initrd(&base, &release)?)?;
    fs::copy(beside(paths::config_of), modules.join("config"))?;
    bundle::make_image(&modules, &beside(paths::modules_of))?;
    Ok(release.into_owned())
}

/// The boot modules and all that they depend on, named so that they sort in the order of loading.
fn initrd(base: &Path, release: &str) -> Result<Vec<u8>> {
    let mut modprobe = command("modprobe");
    modprobe.args([
        "--config",
        "/dev/null",
        "--show-depends",
        "--set-version",
        release,
    ]);
    let plan = modprobe
        .arg("--dirname")
        .arg(base)
        .arg("--all")
        .args(BOOT_MODULES)
        .run()?;
    let modules = (plan.lines()).filter_map(|line| line.trim().strip_prefix("insmod "));

    let mut entries = vec![(
        NewcBuilder::new("modules").mode(0o040_755),
        Cursor::default(),
    )];
    for (index, module) in modules.unique().enumerate() {
        // Not every kernel can decompress its own modules.
        let plain = tempfile::NamedTempFile::new()?;
        let decompress = r#"zstd -dcf "$1" > "$2""#;
        script(decompress).arg(module).arg(plain.path()).run()?;
        let name = module.rsplit('/').next().unwrap_or(module);
        let header = NewcBuilder::new(&format!("modules/{index:02}-{name}")).mode(0o100_644);
        entries.push((header, Cursor::new(fs::read(plain)?)));
    }
    Ok(cpio::write_cpio(entries.into_iter(), Vec::new())?)
}
