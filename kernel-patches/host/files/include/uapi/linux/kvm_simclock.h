/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * /dev/kvm-simclock: hide the host's time from a guest.
 * See Documentation/virt/kvm/x86/simclock.rst.
 */
#ifndef _UAPI_LINUX_KVM_SIMCLOCK_H
#define _UAPI_LINUX_KVM_SIMCLOCK_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Stop the guest's clock while the host works. */
#define KVM_SIMCLOCK_HIDE	(1 << 0)

/**
 * struct kvm_simclock_config - may be changed while the guest runs
 * @flags: KVM_SIMCLOCK_HIDE or zero
 * @exit_cycles: cost of an exit and entry that the host cannot see. More than
 *	the cheapest real one would let the guest's clock go back.
 * @drift_cycles: how far two vCPUs' clocks may differ; zero for no limit
 * @spin_ns: how long a vCPU that is too far ahead spins before it sleeps
 * @reserved: must be zero
 */
struct kvm_simclock_config {
	__u64 flags;
	__u64 exit_cycles;
	__u64 drift_cycles;
	__u64 spin_ns;
	__u64 reserved[4];
};

/**
 * struct kvm_simclock_stats - one vCPU's totals while time was hidden
 * @vcpu: in: the vCPU's index
 * @hidden_cycles: how far its clock is behind the host's
 * @exits: exits whose time was hidden
 * @max_drift_cycles: the furthest it was behind another vCPU as it entered
 * @forced_cycles: host time that it had to be shown to keep within the drift
 * @waits: times it waited for a slower vCPU
 * @reserved: zero
 */
struct kvm_simclock_stats {
	__u64 vcpu;
	__u64 hidden_cycles;
	__u64 exits;
	__u64 max_drift_cycles;
	__u64 forced_cycles;
	__u64 waits;
	__u64 reserved[10];
};

#define KVM_SIMCLOCK_IOC	0xB9

/* The argument is a VM's file descriptor. Closing the device ends hiding. */
#define KVM_SIMCLOCK_ATTACH	_IO(KVM_SIMCLOCK_IOC, 0x40)
#define KVM_SIMCLOCK_SET	_IOW(KVM_SIMCLOCK_IOC, 0x41, struct kvm_simclock_config)
#define KVM_SIMCLOCK_GET_STATS	_IOWR(KVM_SIMCLOCK_IOC, 0x42, struct kvm_simclock_stats)

#endif /* _UAPI_LINUX_KVM_SIMCLOCK_H */
