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
/* Try not to end a turn while interrupts are off: faster, and less accurate. */
#define KVM_SIMCLOCK_OVERTIME	(1 << 1)

/**
 * struct kvm_simclock_config - may be changed while the guest runs
 * @flags: KVM_SIMCLOCK_HIDE and KVM_SIMCLOCK_OVERTIME, or zero
 * @exit_cycles: cost of an exit and entry that the host cannot see. More than
 *	the cheapest real one would let the guest's clock go back.
 * @drift_cycles: how far two vCPUs' clocks may differ; zero for no limit
 * @spin_ns: how long a vCPU that waits for its turn spins before it sleeps
 * @quantum_cycles: the shortest window; zero for the longest, half the drift
 * @max_running: how many vCPUs may have a turn at once; zero for all
 * @fault_cycles: @exit_cycles for page faults; zero for the same
 * @interrupt_cycles: @exit_cycles for the host's interrupts; zero for the same
 */
struct kvm_simclock_config {
	__u64 flags;
	__u64 exit_cycles;
	__u64 drift_cycles;
	__u64 spin_ns;
	__u64 quantum_cycles;
	__u64 max_running;
	__u64 fault_cycles;
	__u64 interrupt_cycles;
};

/* The host has stopped trusting its TSC, so the guest's clock may be wrong. */
#define KVM_SIMCLOCK_TSC_UNSTABLE	(1 << 0)

/**
 * struct kvm_simclock_stats - one vCPU's totals while time was hidden
 * @vcpu: in: the vCPU's index
 * @hidden_cycles: how far its clock is behind the host's
 * @exits: exits whose time was hidden
 * @max_drift_cycles: the furthest it was behind another vCPU as a turn began
 * @forced_cycles: zero, since no clock is ever forced forward
 * @waits: times it waited for a turn
 * @uncertain_cycles: its part of the time in which contact between vCPUs may
 *	have been misplaced. The parts do not overlap.
 * @flags: KVM_SIMCLOCK_TSC_UNSTABLE or zero
 * @lost_samples: those that could not be written
 * @reserved: zero
 */
struct kvm_simclock_stats {
	__u64 vcpu;
	__u64 hidden_cycles;
	__u64 exits;
	__u64 max_drift_cycles;
	__u64 forced_cycles;
	__u64 waits;
	__u64 uncertain_cycles;
	__u64 flags;
	__u64 lost_samples;
	__u64 reserved[7];
};

/**
 * struct kvm_simclock_sampling - where samples go while time is hidden
 * @period_cycles: the step on each vCPU's clock; zero to stop sampling
 * @fd: a regular file that is open for appending
 * @reserved: must be zero
 */
struct kvm_simclock_sampling {
	__u64 period_cycles;
	__u32 fd;
	__u32 reserved;
};

#define KVM_SIMCLOCK_MAX_STACK	4096

/**
 * struct kvm_simclock_sample - a vCPU that is not halted; the next follows unpadded
 * @tsc: the guest's TSC
 * @cycles: the time that it stands for, a multiple of the period
 * @interrupts: how many the vCPU has been given so far
 * @rip: as a linear address
 * @rsp: the stack pointer
 * @rbp: the frame pointer
 * @rflags: the flags
 * @code: the bytes at @rip
 * @vcpu: the vCPU's index
 * @cpl: its privilege level
 * @code_bytes: how much of @code was mapped
 * @stack_bytes: the length of @stack
 * @stack: the bytes at @rsp
 */
struct kvm_simclock_sample {
	__u64 tsc;
	__u64 cycles;
	__u64 interrupts;
	__u64 rip;
	__u64 rsp;
	__u64 rbp;
	__u64 rflags;
	__u8 code[16];
	__u32 vcpu;
	__u8 cpl;
	__u8 code_bytes;
	__u16 stack_bytes;
	__u8 stack[];
};

#define KVM_SIMCLOCK_IOC	0xB9

/* The argument is a VM's file descriptor. Closing the device ends hiding. */
#define KVM_SIMCLOCK_ATTACH	_IO(KVM_SIMCLOCK_IOC, 0x40)
#define KVM_SIMCLOCK_SET	_IOW(KVM_SIMCLOCK_IOC, 0x41, struct kvm_simclock_config)
#define KVM_SIMCLOCK_GET_STATS	_IOWR(KVM_SIMCLOCK_IOC, 0x42, struct kvm_simclock_stats)
#define KVM_SIMCLOCK_SAMPLE	_IOW(KVM_SIMCLOCK_IOC, 0x43, struct kvm_simclock_sampling)

#endif /* _UAPI_LINUX_KVM_SIMCLOCK_H */
