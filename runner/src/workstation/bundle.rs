//! Files that go to a host together, such as a disk, or a kernel with its modules.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tool::{Tool, command, script};
use super::{Need, cache, require};

/// The name of a bundle's main file. The others are named `file.EXTENSION`.
pub const MAIN: &str = "file";
const ARCHIVE: &str = "bundle.tar.zst";

/// Makes the folder `$1` a read-only ext4 image `$2`. Only its used blocks take up room.
pub const MAKE_IMAGE: &str = r#"
    mke2fs -q -t ext4 -O ^has_journal,^resize_inode -E assume_storage_prezeroed=1 -b 4096 \
        -N $(($(find "$1" | wc -l) + 64)) -d "$1" "$2" $(($(du -sk "$1" | cut -f 1) * 2 + 16384))k
"#;

#[derive(Clone, Debug)]
pub struct Bundle {
    /// Its folder in the cache.
    pub dir: PathBuf,
    /// Two bundles with the same recipe can stand in for each other.
    pub recipe: String,
}

impl Bundle {
    /// The cache's bundle `kind/key`. If that is absent, `build` makes its files in an empty folder,
    /// and returns its recipe. Files with other names stay on the workstation.
    pub fn cached(
        kind: &str,
        key: &str,
        build: impl FnOnce(&Path) -> Result<String>,
    ) -> Result<Self> {
        let dir = cache::entry(kind, &format!("bundle-{key}"), |dir| {
            require(&[Need::Bundles])?;
            fs::write(dir.join("recipe"), build(dir)?)?;
            let pack =
                format!("tar --create --sparse -I 'zstd -T0' --remove-files -f {ARCHIVE} {MAIN}*");
            script(&pack).current_dir(dir).run().map(drop)
        })?;
        let recipe = fs::read_to_string(dir.join("recipe"))?;
        Ok(Self { dir, recipe })
    }

    pub fn archive(&self) -> PathBuf {
        self.dir.join(ARCHIVE)
    }
}

/// Makes the folder `from` an ext4 image in which root owns everything.
pub fn make_image(from: &Path, image: &Path) -> Result<()> {
    let mut fakeroot = command("fakeroot");
    fakeroot
        .args(["sh", "-euc", MAKE_IMAGE, "sh"])
        .args([from, image]);
    fakeroot.run().map(drop)
}
