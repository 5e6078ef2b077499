#!/bin/busybox sh
# shellcheck shell=dash
# The whole life of the host: the clock's self-test, then each job, whose end goes to the second serial port.
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin:/var/lib/0sim/bin
mkdir -p /dev /proc /run /sys /tmp /var/tmp
chmod 1777 /var/tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
depmod
modprobe kvm_intel

timeout 120 /simclock_test && echo "The self-test passed."
for job in /jobs/*; do
    supervisor start < "$job"
    supervisor follow "${job##*/}" 0 | tail -n 1 > /dev/ttyS1
done
poweroff -f
