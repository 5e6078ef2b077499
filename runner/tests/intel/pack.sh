#!/bin/sh
# Makes host.iso, which boots the kernel $1, with its modules $2, into the folder `root`.
# The kernel has no driver for Bochs' disks, so the whole host is an initramfs.
set -eu

mkdir -p root/lib/modules root/usr/share iso
tar --extract --file "$2" --directory root/lib/modules
programs='/usr/bin/qemu-system-x86_64 /bin/busybox'
# shellcheck disable=SC2046,SC2086 # These paths have no spaces.
cp --parents --dereference $programs $(ldd $programs 2> /dev/null | grep -o '/[^ ]*\.so[^ ]*' | sort -u) root
mkdir root/usr/share/qemu
cp --dereference /usr/share/seabios/bios-256k.bin /usr/share/qemu/kvmvapic.bin \
    /usr/share/qemu/linuxboot_dma.bin root/usr/share/qemu

mkdir -p guest/bin guest/usr/local/bin
cp /bin/busybox guest/bin/dmesg
cp "$1" root/var/lib/0sim/guest/vmlinuz
mke2fs -q -t ext4 -O ^has_journal -d guest root/var/lib/0sim/guest/root.img 8M

cp "$1" iso/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
(cd root && find . | cpio --quiet --create --format newc) > iso/initrd
# Bochs reports the rate of the processor that it models, and sizes of XSAVE areas that Linux rejects.
echo 'default /vmlinuz initrd=/initrd console=ttyS0 quiet panic=-1 tsc_early_khz=100000 tsc=reliable noxsave' \
    > iso/isolinux.cfg
xorriso -as mkisofs -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -o host.iso iso
