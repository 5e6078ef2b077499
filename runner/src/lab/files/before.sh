#!/bin/sh
# Runs before the lab's packages are installed, with the new root as $1.

# Unpacking the initramfs is slow under emulation, so it holds only what finds the disk.
mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
printf '%s\n' MODULES=list COMPRESS=zstd RESUME=none > "$1/etc/initramfs-tools/conf.d/lab"
printf '%s\n' virtio_pci virtio_blk ext4 > "$1/usr/share/initramfs-tools/modules.d/lab"

# Indexing thousands of drivers is slow, and so is loading those that match something at each boot.
# A lab has no use for these. Kernels that are installed later get them all.
mkdir -p "$1/etc/dpkg/dpkg.cfg.d"
for folder in net/wireless sound drivers/comedi drivers/gpu drivers/hid drivers/hwmon drivers/i2c \
    drivers/iio drivers/infiniband drivers/input drivers/media drivers/mfd drivers/net/ethernet \
    drivers/net/wireless drivers/scsi drivers/staging drivers/usb; do
    echo "path-exclude=*/lib/modules/*/kernel/$folder/*"
done > "$1/etc/dpkg/dpkg.cfg.d/lab"
