/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __KVM_X86_SIMCLOCK_H
#define __KVM_X86_SIMCLOCK_H

#include <linux/kvm_host.h>
#include <uapi/linux/kvm_simclock.h>

/* The vCPU whose time is being hidden. Only its own thread changes this. */
static inline bool kvm_simclock_active(struct kvm_vcpu *vcpu)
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
u64 kvm_simclock_stopped_tsc(struct kvm_vcpu *vcpu);
ktime_t kvm_simclock_stopped_ktime(struct kvm_vcpu *vcpu);

/* For an attached VM. */
void kvm_simclock_follow_switch(struct kvm_vcpu *vcpu);
void kvm_simclock_poll(struct kvm_vcpu *vcpu);
void kvm_simclock_interrupt(struct kvm_vcpu *vcpu);
void kvm_simclock_configure(struct kvm *kvm, const struct kvm_simclock_config *config);
int kvm_simclock_get_stats(struct kvm *kvm, struct kvm_simclock_stats *stats);
void kvm_simclock_detach(struct kvm *kvm);
void kvm_simclock_destroy(struct kvm *kvm);

int kvm_simclock_attach(struct kvm *kvm);
int kvm_simclock_register(void);
void kvm_simclock_unregister(void);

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
