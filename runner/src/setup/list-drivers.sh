#!/bin/sh
# Prints "DRIVER PURPOSE" for each mounted file system, the disks under it, under swap and under
# the devices given as arguments, each network interface that is up, and the firewall.
set -eu

# The drivers of sysfs device $1 and of every bus above it.
drivers() (
    device=$(readlink -f "$1")
    while [ -n "$device" ]; do
        if [ -e "$device/driver/module" ]; then
            echo "$(basename "$(readlink "$device/driver/module")") $2"
        elif [ -e "$device/driver" ]; then
            echo "$(basename "$(readlink "$device/driver")") $2"
        fi
        device=${device%/*}
    done
)

{
    findmnt --real --raw --noheadings --nofsroot --output FSTYPE,SOURCE,TARGET
    awk '$2 == "partition" { print "swap", $1, "swap" }' /proc/swaps
    for device; do echo "swap $device $device"; done
} |
    while read -r type source target; do
        [ "$type" = swap ] || echo "$type $target"
        [ -b "$source" ] || continue
        lsblk --inverse --raw --noheadings --output MAJ:MIN,TYPE "$source" |
            while read -r number kind; do
                case $kind in
                    lvm | dm) echo "dm_mod $target" ;;
                    crypt) echo "dm_crypt $target" ;;
                    mpath) echo "dm_multipath $target" ;;
                    raid[456]) echo "raid456 $target" ;;
                    raid* | loop) echo "$kind $target" ;;
                esac
                drivers "/sys/dev/block/$number" "$target"
                # A multipath NVMe disk hangs under its subsystem, not under a controller.
                for controller in "/sys/dev/block/$number"/device/nvme[0-9]; do
                    if [ -e "$controller" ]; then drivers "$controller" "$target"; fi
                done
            done
    done

for firewall in nf_tables ip_tables; do
    if grep -qs '^[1-9]' "/sys/module/$firewall/refcnt"; then echo "$firewall the firewall"; fi
done

for interface in /sys/class/net/*/; do
    [ "$(cat "$interface/operstate")" = up ] || continue
    name=$(basename "$interface")
    drivers "$interface" "$name"
    case $(sed -n 's/^DEVTYPE=//p' "$interface/uevent") in
        bond) echo "bonding $name" ;;
        bridge) echo "bridge $name" ;;
        vlan) echo "8021q $name" ;;
    esac
done
