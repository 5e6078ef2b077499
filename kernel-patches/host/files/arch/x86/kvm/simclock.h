/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __KVM_X86_SIMCLOCK_H
#define __KVM_X86_SIMCLOCK_H

#include <linux/kvm_host.h>
#include <uapi/linux/kvm_simclock.h>

/* The processor takes longer over some exits than others. */
enum kvm_simclock_exit_kind {
	SIMCLOCK_EXIT_INSTRUCTION,
	SIMCLOCK_EXIT_FAULT,
	SIMCLOCK_EXIT_INTERRUPT,
};

/* Times are in cycles of the host's TSC, on the guest's clock unless named "tsc". */
struct kvm_vcpu_simclock {
	s64 clock;		/* in guest mode, its value on entry */
	s64 hidden;		/* what has been taken off the TSC offset */
	s64 exit_tsc;
	enum kvm_simclock_exit_kind exit_kind;
	bool in_guest;
	bool traps_pause;
	s64 ipi_time;		/* when the pending IPI was sent, or 0 */
};

/* The vCPU whose time is being hidden. Only its own thread changes this. */
static __always_inline bool kvm_simclock_active(struct kvm_vcpu *vcpu)
{
	return IS_ENABLED(CONFIG_KVM_SIMCLOCK) && vcpu->arch.simclock;
}

static inline bool kvm_simclock_attached(struct kvm *kvm)
{
	return IS_ENABLED(CONFIG_KVM_SIMCLOCK) && READ_ONCE(kvm->arch.simclock);
}

/* For an active vCPU. */
void kvm_simclock_enter(struct kvm_vcpu *vcpu);
void kvm_simclock_exit(struct kvm_vcpu *vcpu);
void kvm_simclock_halt(struct kvm_vcpu *vcpu);
bool kvm_simclock_wait(struct kvm_vcpu *vcpu);
int kvm_simclock_emulate_pause(struct kvm_vcpu *vcpu);
u64 kvm_simclock_stopped_tsc(struct kvm_vcpu *vcpu);
ktime_t kvm_simclock_stopped_ktime(struct kvm_vcpu *vcpu);

/* For an attached VM. */
void kvm_simclock_follow_switch(struct kvm_vcpu *vcpu);
void kvm_simclock_poll(struct kvm_vcpu *vcpu);
void kvm_simclock_interrupt(struct kvm_vcpu *vcpu);
void kvm_simclock_configure(struct kvm *kvm, const struct kvm_simclock_config *config);
int kvm_simclock_get_stats(struct kvm *kvm, struct kvm_simclock_stats *stats);
int kvm_simclock_set_sampler(struct kvm *kvm, struct file *file, u64 period);
void kvm_simclock_detach(struct kvm *kvm);
void kvm_simclock_destroy(struct kvm *kvm);

int kvm_simclock_attach(struct kvm *kvm);
int kvm_simclock_register(void);
void kvm_simclock_unregister(void);

/*
 * What lies between these two readings of the TSC is hidden only as a constant,
 * so they go right beside the entry instruction. Returns the new TSC offset.
 */
static __always_inline u64 kvm_simclock_start(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *c = vcpu->arch.simclock;
	s64 pause = rdtsc_ordered() - c->clock - c->hidden;

	WRITE_ONCE(c->hidden, c->hidden + pause);
	WRITE_ONCE(c->in_guest, true);
	vcpu->arch.l1_tsc_offset -= pause;
	vcpu->arch.tsc_offset -= pause;
	return vcpu->arch.tsc_offset;
}

static __always_inline void kvm_simclock_stop(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *c = vcpu->arch.simclock;

	c->exit_tsc = rdtsc_ordered();
	WRITE_ONCE(c->in_guest, false);
}

static inline void kvm_simclock_set_exit_kind(struct kvm_vcpu *vcpu, bool is_fault,
					      bool is_interrupt)
{
	vcpu->arch.simclock->exit_kind = is_fault ? SIMCLOCK_EXIT_FAULT :
					 is_interrupt ? SIMCLOCK_EXIT_INTERRUPT :
					 SIMCLOCK_EXIT_INSTRUCTION;
}

static inline bool kvm_simclock_traps_pause(struct kvm_vcpu *vcpu)
{
	return kvm_simclock_active(vcpu) && vcpu->arch.simclock->traps_pause;
}

/* An IPI from a vCPU that is ahead must wait until this one gets there. */
static inline bool kvm_simclock_holds_interrupts(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *c = READ_ONCE(vcpu->arch.simclock);

	return c && READ_ONCE(c->ipi_time) > READ_ONCE(c->clock);
}

/* The host's clocks, as emulation on behalf of @vcpu must see them. */
static inline u64 kvm_vcpu_host_tsc(struct kvm_vcpu *vcpu)
{
	return kvm_simclock_active(vcpu) ? kvm_simclock_stopped_tsc(vcpu) : rdtsc();
}

static inline ktime_t kvm_vcpu_ktime(struct kvm_vcpu *vcpu)
{
	return kvm_simclock_active(vcpu) ? kvm_simclock_stopped_ktime(vcpu) : ktime_get();
}

#endif /* __KVM_X86_SIMCLOCK_H */
