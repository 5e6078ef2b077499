// SPDX-License-Identifier: GPL-2.0
/*
 * A guest clock that stands still while the host works.
 *
 * Each vCPU has a clock, in cycles of the host's TSC, that runs in guest mode
 * and stops outside it; on entry the TSC offset takes up the difference. The
 * local APIC timer expires on that clock and not on the host's. The clocks of
 * several vCPUs are kept together by simclock_sched.c.
 */
#include <linux/kvm_host.h>
#include <linux/nospec.h>

#include "lapic.h"
#include "simclock_sched.h"
#include "x86.h"

/* Days. Later deadlines are approached in steps, so that sums cannot overflow. */
#define FAR_CYCLES	BIT_ULL(50)
/* Lets the guest get somewhere before even the nearest deadline stops it. */
#define MIN_RUN_CYCLES	200LL

u64 kvm_simclock_stopped_tsc(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *c = vcpu->arch.simclock;

	return READ_ONCE(c->clock) + c->hidden;
}

ktime_t kvm_simclock_stopped_ktime(struct kvm_vcpu *vcpu)
{
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);

	return ktime_add_ns(v->first_ktime,
			    simclock_ns(READ_ONCE(v->time.clock) - v->first_clock));
}

s64 simclock_timer_deadline(struct simclock_vcpu *v)
{
	u64 deadline = kvm_lapic_timer_deadline(v->vcpu);
	s64 clock = READ_ONCE(v->time.clock);
	u64 guest_tsc = kvm_read_l1_tsc(v->vcpu, clock + v->time.hidden);

	if (!deadline)
		return NEVER;
	return clock + (deadline > guest_tsc ? min(deadline - guest_tsc, FAR_CYCLES) : 0);
}

static s64 exit_cycles(struct kvm_simclock *sc, enum kvm_simclock_exit_kind kind)
{
	u64 usual = READ_ONCE(sc->config.exit_cycles);

	switch (kind) {
	case SIMCLOCK_EXIT_FAULT:
		return READ_ONCE(sc->config.fault_cycles) ?: usual;
	case SIMCLOCK_EXIT_INTERRUPT:
		return READ_ONCE(sc->config.interrupt_cycles) ?: usual;
	default:
		return usual;
	}
}

static enum hrtimer_restart kick_fn(struct hrtimer *timer)
{
	struct simclock_vcpu *v = container_of(timer, typeof(*v), kick);

	WRITE_ONCE(v->kick_tsc, NEVER);
	kvm_vcpu_kick(v->vcpu);
	return HRTIMER_NORESTART;
}

void simclock_cancel_kick(struct simclock_vcpu *v)
{
	hrtimer_try_to_cancel(&v->kick);
	WRITE_ONCE(v->kick_tsc, NEVER);
}

/*
 * Gets the vCPU out of guest mode when its turn ends, or its timer or a sample
 * is due. A host timer that is due sooner stays: a spare exit now and then is
 * cheaper than reprogramming the hardware on every entry.
 */
void kvm_simclock_enter(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);
	s64 limit = min3(simclock_sched_prepare_entry(sc, v), simclock_timer_deadline(v),
			 v->sample_due);
	s64 cycles, tsc;

	v->armed_tsc = NEVER;
	if (limit == NEVER)
		return;

	cycles = max(limit - v->time.clock, MIN_RUN_CYCLES) + v->entry_cycles +
		 exit_cycles(sc, SIMCLOCK_EXIT_INTERRUPT);
	tsc = rdtsc();
	if (tsc + cycles >= READ_ONCE(v->kick_tsc))
		return;

	v->armed_tsc = tsc;
	WRITE_ONCE(v->kick_tsc, tsc + cycles);
	hrtimer_start(&v->kick, simclock_ns(cycles), HRTIMER_MODE_REL_PINNED_HARD);
}

void kvm_simclock_exit(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);
	struct kvm_vcpu_simclock *c = &v->time;
	s64 entry_tsc = c->clock + c->hidden;
	s64 ran = c->exit_tsc - entry_tsc - exit_cycles(sc, c->exit_kind);

	/* One slow entry must not make the next turn overrun by as much. */
	if (entry_tsc > v->armed_tsc)
		v->entry_cycles = min(entry_tsc - v->armed_tsc,
				      v->entry_cycles * 5 / 4 + MIN_RUN_CYCLES);
	if (ran > 0)
		WRITE_ONCE(c->clock, c->clock + ran);
	v->stats.exits++;
}

static void start_hiding(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	struct kvm_vcpu *vcpu = v->vcpu;
	s64 seen = 0;

	kvm_lapic_stop_host_timer(vcpu);
	if (kvm_vcpu_has_run(vcpu))
		seen = min_t(u64, vcpu->arch.last_guest_tsc - vcpu->arch.l1_tsc_offset,
			     rdtsc()) - v->time.hidden;

	guard(raw_spinlock_irqsave)(&sc->lock);
	/* Join the others' time, unless the guest has already seen a later one. */
	v->time.clock = max(seen, simclock_sched_present(sc));
	v->time.ipi_time = 0;
	v->first_clock = v->time.clock;
	v->first_ktime = ktime_get();
	vcpu->arch.simclock = &v->time;
	simclock_sched_set_state(sc, v, SIMCLOCK_HALTED, NEVER);
}

static void stop_hiding(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	struct kvm_vcpu *vcpu = v->vcpu;
	ktime_t lag = ktime_sub(ktime_get(), kvm_simclock_stopped_ktime(vcpu));

	scoped_guard(raw_spinlock_irqsave, &sc->lock) {
		s64 hidden = min_t(s64, sc->final_hidden, rdtsc() - v->time.clock);

		adjust_tsc_offset_guest(vcpu, v->time.hidden - hidden);
		v->time.hidden = hidden;
		vcpu->arch.simclock = NULL;
		simclock_sched_set_state(sc, v, SIMCLOCK_OFF, NEVER);
		simclock_sched_dispatch(sc);
	}
	kvm_make_request(KVM_REQ_EVENT, vcpu);
	kvm_lapic_start_host_timer(vcpu, lag);
}

/* Only a vCPU's own thread can hand over its timer and write its offset. */
void kvm_simclock_follow_switch(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	bool hide = simclock_hiding(sc);

	if (hide && !kvm_simclock_active(vcpu))
		start_hiding(sc, to_simclock_vcpu(vcpu));
	else if (!hide && kvm_simclock_active(vcpu))
		stop_hiding(sc, to_simclock_vcpu(vcpu));
}

/* After each exit or halt, before timer interrupts are injected. */
void kvm_simclock_poll(struct kvm_vcpu *vcpu)
{
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);

	kvm_simclock_follow_switch(vcpu);
	if (kvm_simclock_active(vcpu) && simclock_timer_deadline(v) <= READ_ONCE(v->time.clock))
		kvm_lapic_expire_timer(vcpu);
}

void kvm_simclock_configure(struct kvm *kvm, const struct kvm_simclock_config *config)
{
	struct kvm_simclock *sc = kvm->arch.simclock;

	kvm_set_or_clear_apicv_inhibit(kvm, APICV_INHIBIT_REASON_SIMCLOCK,
				       config->flags & KVM_SIMCLOCK_HIDE);

	scoped_guard(raw_spinlock_irqsave, &sc->lock) {
		s64 present = simclock_sched_present(sc);

		if (simclock_hiding(sc))
			sc->final_hidden = rdtsc() - present;
		else
			sc->latest = rdtsc() - sc->final_hidden;
		sc->config = *config;
		/* The window that is open may be too long for the new limits. */
		WRITE_ONCE(sc->window_end, 0);
		simclock_sched_dispatch(sc);
	}
	kvm_make_all_cpus_request(kvm, KVM_REQ_UNBLOCK);
}

int kvm_simclock_get_stats(struct kvm *kvm, struct kvm_simclock_stats *stats)
{
	struct kvm_simclock *sc = kvm->arch.simclock;
	struct simclock_vcpu *v;
	s64 hidden;

	if (stats->vcpu >= sc->nr_vcpus)
		return -ENOENT;
	v = &sc->vcpus[array_index_nospec(stats->vcpu, sc->nr_vcpus)];

	guard(raw_spinlock_irqsave)(&sc->lock);
	if (v->state == SIMCLOCK_OFF)
		hidden = v->time.hidden;
	else if (v->state == SIMCLOCK_HALTED || v->state == SIMCLOCK_PARKED)
		hidden = rdtsc() - simclock_sched_present(sc);
	else
		hidden = rdtsc() - simclock_read(v);

	*stats = v->stats;
	stats->hidden_cycles = max(hidden, 0LL);
	stats->flags = check_tsc_unstable() ? KVM_SIMCLOCK_TSC_UNSTABLE : 0;
	return 0;
}

static bool can_hide_time(struct kvm_vcpu *vcpu)
{
	return lapic_in_kernel(vcpu) && !vcpu->arch.guest_state_protected &&
	       !kvm_hlt_in_guest(vcpu->kvm) && !kvm_mwait_in_guest(vcpu->kvm) &&
	       !vcpu->arch.tsc_catchup &&
	       vcpu->arch.l1_tsc_scaling_ratio == kvm_caps.default_tsc_scaling_ratio;
}

static int create(struct kvm *kvm)
{
	unsigned int nr_vcpus = atomic_read(&kvm->online_vcpus);
	struct kvm_simclock *sc;
	struct kvm_vcpu *vcpu;
	unsigned long i;

	if (!nr_vcpus || nr_vcpus != kvm->created_vcpus)
		return -EINVAL;
	if (check_tsc_unstable())
		return -EOPNOTSUPP;
	kvm_for_each_vcpu(i, vcpu, kvm)
		if (!can_hide_time(vcpu))
			return -EOPNOTSUPP;

	sc = kvzalloc(struct_size(sc, vcpus, nr_vcpus), GFP_KERNEL_ACCOUNT);
	if (!sc)
		return -ENOMEM;
	raw_spin_lock_init(&sc->lock);
	sc->nr_vcpus = nr_vcpus;
	simclock_sched_init(sc);

	kvm_for_each_vcpu(i, vcpu, kvm) {
		struct simclock_vcpu *v = &sc->vcpus[i];

		v->vcpu = vcpu;
		v->stats.vcpu = i;
		hrtimer_init(&v->kick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
		v->kick.function = kick_fn;
		v->kick_tsc = NEVER;
		simclock_watch_init(&v->watch, vcpu);
	}

	/* Pairs with the READ_ONCE() in kvm_simclock_attached(). */
	smp_store_release(&kvm->arch.simclock, sc);
	return 0;
}

/* The state outlives its owner, because the offsets that it describes do. */
int kvm_simclock_attach(struct kvm *kvm)
{
	int err;

	guard(mutex)(&kvm->lock);
	err = kvm->arch.simclock ? 0 : create(kvm);
	if (err)
		return err;
	if (kvm->arch.simclock->owned)
		return -EBUSY;
	kvm->arch.simclock->owned = true;
	return 0;
}

void kvm_simclock_detach(struct kvm *kvm)
{
	kvm_simclock_set_sampler(kvm, NULL, 0);
	kvm_simclock_configure(kvm, &(struct kvm_simclock_config){});

	guard(mutex)(&kvm->lock);
	kvm->arch.simclock->owned = false;
}

/* Before the vCPUs are freed, since the timers kick them. */
void kvm_simclock_destroy(struct kvm *kvm)
{
	struct kvm_simclock *sc = kvm->arch.simclock;

	hrtimer_cancel(&sc->idle);
	for (unsigned int i = 0; i < sc->nr_vcpus; i++) {
		hrtimer_cancel(&sc->vcpus[i].kick);
		sc->vcpus[i].vcpu->arch.simclock = NULL;
	}
	kvm->arch.simclock = NULL;
	kvfree(sc);
}
