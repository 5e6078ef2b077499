#!/bin/sh
# Runs before the lab's packages are installed, with the new root as $1.

# Unpacking the initramfs is slow under emulation, so it holds only what finds the disk.
mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
printf '%s\n' MODULES=list COMPRESS=zstd RESUME=none > "$1/etc/initramfs-tools/conf.d/lab"
printf '%s\n' virtio_pci virtio_blk ext4 > "$1/usr/share/initramfs-tools/modules.d/lab"
