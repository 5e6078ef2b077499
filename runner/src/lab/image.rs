//! The disk that every new lab is a thin copy of: Debian with GRUB, sshd, sudo and QEMU.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;

use anyhow::Result;
use formats::size::TIB;

use super::shape::{Firmware, Release, Shape};
use crate::ui;
use crate::workstation::cache;
use crate::workstation::debian::Bootstrap;

/// Those that setup asks for are here too, since installing them under emulation is slow.
const PACKAGES: [&str; 11] = [
    "e2fsprogs",
    "grub-pc-bin",
    "grub2-common",
    "initramfs-tools",
    "mount",
    "openssh-server",
    "procps",
    "qemu-system-x86",
    "sudo",
    "systemd-sysv",
    "zstd",
];
const UEFI_PACKAGES: [&str; 3] = ["dosfstools", "grub-efi-amd64-bin", "mtools"];

/// Sparse. It leaves room for the swap file of a large guest on stock mechanisms.
const DISK_BYTES: u64 = TIB;
const SECTOR_BYTES: u64 = 512;
const PARTITION_START: u64 = 2048 * SECTOR_BYTES;

/// A copy of the boot loader and the keys comes out of the root before it is packed.
const PACK: &str = r#"
    cp "$1/boot/grub/i386-pc/boot.img" "$1/boot/grub/i386-pc/core.img" .
    cp "$1/etc/ssh/ssh_host_ed25519_key.pub" host_key.pub
    mv "$1/root/client_key" private/
    mke2fs -q -t ext4 -L lab -d "$1" -N 1048576 -m 1 -J size=32 \
        -E "offset=$start,assume_storage_prezeroed=1" private/disk.img "$kibibytes"k
"#;

pub struct Image(PathBuf);

impl Image {
    /// Builds the image, unless the cache has it.
    pub fn build(shape: &Shape) -> Result<Self> {
        // The smaller cloud flavour of the kernel has no zswap, which stock mode needs.
        let kernel = match shape.debian {
            Release::Bookworm => "linux-image-6.12-amd64",
            Release::Trixie => "linux-image-amd64",
        };
        let mut packages = [&PACKAGES[..], &[kernel]].concat();
        let mut after = String::from(include_str!("files/after.sh"));
        let kibibytes = (DISK_BYTES - PARTITION_START) / 1024;
        let mut pack = format!("start={PARTITION_START} kibibytes={kibibytes} {PACK}");
        if shape.firmware == Firmware::Uefi {
            packages.extend(UEFI_PACKAGES);
            after += include_str!("files/uefi.sh");
            pack += r#"cp "$1/root/esp.img" ."#;
        }
        packages.sort_unstable();
        let debian = Bootstrap {
            suite: shape.debian.suite(),
            variant: "apt",
            packages: &packages,
            before: include_str!("files/before.sh"),
            after: &after,
        };
        let key = cache::fingerprint([&debian.fingerprint(), &pack]);
        let dir = cache::entry("lab-images", &key, |dir| {
            // The disk holds the lab's private host key.
            DirBuilder::new().mode(0o700).create(dir.join("private"))?;
            let image = Self(dir.into());
            File::create(image.disk())?.set_len(DISK_BYTES)?;
            ui::step("Building the lab's disk", |s| debian.build(dir, &pack, s))?;
            image.install_grub()
        })?;
        Ok(Self(dir))
    }

    pub fn disk(&self) -> PathBuf {
        self.0.join("private/disk.img")
    }

    pub fn efi_partition(&self) -> PathBuf {
        self.0.join("esp.img")
    }

    pub fn client_key(&self) -> PathBuf {
        self.0.join("private/client_key")
    }

    pub fn host_key(&self) -> PathBuf {
        self.0.join("host_key.pub")
    }

    /// Writes GRUB's first stage and the partition table, then its second stage right behind.
    fn install_grub(&self) -> Result<()> {
        const PARTITION_TABLE: std::ops::Range<usize> = 446..510;
        const BOOTABLE_LINUX: [u8; 8] = [0x80, 0xfe, 0xff, 0xff, 0x83, 0xfe, 0xff, 0xff];

        let sectors = |bytes| u32::try_from(bytes / SECTOR_BYTES).map(u32::to_le_bytes);
        let (start, length) = (PARTITION_START, DISK_BYTES - PARTITION_START);
        let mut table = [&BOOTABLE_LINUX[..], &sectors(start)?, &sectors(length)?].concat();
        table.resize(PARTITION_TABLE.len(), 0);
        let mut first_sector = fs::read(self.0.join("boot.img"))?;
        first_sector[PARTITION_TABLE].copy_from_slice(&table);

        let disk = File::options().write(true).open(self.disk())?;
        disk.write_all_at(&first_sector, 0)?;
        disk.write_all_at(&fs::read(self.0.join("core.img"))?, SECTOR_BYTES)?;
        Ok(())
    }
}
