#!/bin/sh
# Follows after.sh in a lab that boots with UEFI. The system partition is a disk of its own.

cp -r /usr/lib/grub/x86_64-efi /boot/grub/
cd /root || exit
cat > early.cfg <<'EOF'
search.fs_label lab root
set prefix=($root)/boot/grub
EOF
grub-mkimage --format x86_64-efi --prefix /boot/grub --config early.cfg --output BOOTX64.EFI \
    part_msdos ext2 search_label
mkfs.vfat -C -n ESP esp.img 8192
mmd -i esp.img ::EFI ::EFI/BOOT
mcopy -i esp.img BOOTX64.EFI ::EFI/BOOT
rm early.cfg BOOTX64.EFI
mkdir -p /boot/efi
echo 'LABEL=ESP /boot/efi vfat umask=077 0 0' >> /etc/fstab
