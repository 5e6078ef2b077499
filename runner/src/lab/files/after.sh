#!/bin/sh
# Runs inside the lab's new root, once its packages are installed.

rm /etc/dpkg/dpkg.cfg.d/lab

echo lab > /etc/hostname
echo '127.0.0.1 localhost lab' > /etc/hosts
: > /etc/resolv.conf
echo 'LABEL=lab / ext4 noatime 0 0' > /etc/fstab
cat > /etc/systemd/network/lab.network <<'EOF'
[Match]
Type=ether
[Network]
Address=10.0.2.15/24
LinkLocalAddressing=no
EOF
systemctl enable systemd-networkd.service
# Chores that would disturb a measurement.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
    e2scrub_all.timer e2scrub_reap.service fstrim.timer systemd-tmpfiles-clean.timer \
    getty.target systemd-networkd-wait-online.service
# Each program and module of the boot takes a good part of a second to emulate.
systemctl mask modprobe@configfs.service modprobe@dm_mod.service modprobe@drm.service \
    modprobe@fuse.service modprobe@loop.service systemd-network-generator.service \
    systemd-random-seed.service systemd-sysusers.service systemd-update-utmp.service \
    systemd-update-utmp-runlevel.service
mkdir -p /etc/systemd/system-generators
for name in cryptsetup getty gpt-auto hibernate-resume integritysetup rc-local system-update sysv \
    veritysetup; do
    ln -s /dev/null "/etc/systemd/system-generators/systemd-$name-generator"
done
echo 'blacklist aesni_intel' > /etc/modprobe.d/lab.conf

useradd --create-home --shell /bin/bash --password '*' sim
echo 'sim ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/sim
install -d -m 700 -o sim -g sim /home/sim/.ssh
ssh-keygen -q -t ed25519 -N '' -C lab -f /root/client_key
install -m 600 -o sim -g sim /root/client_key.pub /home/sim/.ssh/authorized_keys
cat > /etc/ssh/sshd_config.d/lab.conf <<'EOF'
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
# The cheapest to emulate.
KexAlgorithms curve25519-sha256
Ciphers chacha20-poly1305@openssh.com
UsePAM no
EOF

# The cycle counter's rate differs from one start to the next. QEMU passes it in an SMBIOS
# string, which GRUB adds to the command line of whichever kernel it boots.
cat > /etc/grub.d/01_lab <<'EOF'
#!/bin/sh
echo 'insmod smbios; smbios --type 11 --get-string 4 --set lab_options; export lab_options'
EOF
chmod +x /etc/grub.d/01_lab
# Mitigations, the clearing of each new page and self-tests are all slow to emulate.
cat > /etc/default/grub <<'EOF'
GRUB_TIMEOUT=0
GRUB_TERMINAL=console
GRUB_DISABLE_RECOVERY=true
GRUB_CMDLINE_LINUX='console=ttyS0 loglevel=5 mitigations=off init_on_alloc=0 cryptomgr.notests $lab_options'
EOF

# grub-install and update-grub both want the real disk, so do their work for the first boot.
mkdir -p /boot/grub
cp -r /usr/lib/grub/i386-pc /boot/grub/
grub-mkimage --format i386-pc --prefix '(hd0,msdos1)/boot/grub' \
    --output /boot/grub/i386-pc/core.img biosdisk part_msdos ext2
grub-editenv /boot/grub/grubenv create
release=$(ls /lib/modules)
# shellcheck source=/dev/null
. /etc/default/grub
cat > /boot/grub/grub.cfg <<EOF
$(/etc/grub.d/01_lab)
set timeout=0
menuentry Debian {
    linux /boot/vmlinuz-$release root=LABEL=lab ro $GRUB_CMDLINE_LINUX
    initrd /boot/initrd.img-$release
}
EOF
