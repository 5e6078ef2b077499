// SPDX-License-Identifier: GPL-2.0
/*
 * A guest clock that stands still while the host works.
 *
 * Each vCPU has a clock, in cycles of the host's TSC, that runs in guest mode
 * and stops outside it; on entry the TSC offset takes up the difference. The
 * local APIC timer expires on that clock and not on the host's. See
 * Documentation/virt/kvm/x86/simclock.rst for halts and for several vCPUs.
 */
#include <linux/hrtimer.h>
#include <linux/kvm_host.h>
#include <linux/nospec.h>
#include <linux/rcuwait.h>

#include "lapic.h"
#include "simclock.h"
#include "x86.h"

#define NEVER		S64_MAX
/* Days. Later deadlines are approached in steps, so that sums cannot overflow. */
#define FAR_CYCLES	BIT_ULL(50)
/* Lets the guest get somewhere before even the nearest deadline stops it. */
#define MIN_RUN_NS	1000

enum simclock_state {
	SIMCLOCK_OFF,
	SIMCLOCK_RUNNING,	/* in guest mode */
	SIMCLOCK_STOPPED,	/* has work to do, and waits for the host */
	SIMCLOCK_HALTED,	/* holds nobody back */
};

struct kvm_vcpu_simclock {
	struct kvm_vcpu *vcpu;
	enum simclock_state state;
	s64 clock;		/* while running, its value on entry */
	s64 hidden;		/* what has been taken off the TSC offset */
	s64 deadline;		/* of the APIC timer, while halted */

	s64 first_clock;	/* one moment on both scales, for the APIC */
	ktime_t first_ktime;

	struct hrtimer kick;
	s64 kick_tsc;
	struct rcuwait wait;
	bool waiting;
	struct kvm_simclock_stats stats;
};

struct kvm_simclock {
	raw_spinlock_t lock;	/* covers the VM's and the vCPUs' fields */
	struct kvm_simclock_config config;
	bool owned;
	s64 latest;		/* the furthest any clock is known to have been */
	s64 final_hidden;	/* every vCPU's, once hiding has ended */

	struct hrtimer idle;	/* passes time while all vCPUs are halted */
	s64 idle_until;

	unsigned int nr_vcpus;
	struct kvm_vcpu_simclock vcpus[] __counted_by(nr_vcpus);
};

#define for_each_clock(v, sc) \
	for ((v) = (sc)->vcpus; (v) < (sc)->vcpus + (sc)->nr_vcpus; (v)++)

/* The vCPUs' clocks at one moment. */
struct survey {
	s64 slowest;		/* of those not halted */
	s64 next_deadline;	/* of those halted */
	unsigned int nr_busy;
};

static u64 cycles_to_ns(u64 cycles)
{
	return mul_u64_u32_div(cycles, NSEC_PER_MSEC, tsc_khz);
}

static bool hiding(struct kvm_simclock *sc)
{
	return READ_ONCE(sc->config.flags) & KVM_SIMCLOCK_HIDE;
}

static s64 clock_at(struct kvm_vcpu_simclock *v, s64 tsc)
{
	return v->state == SIMCLOCK_RUNNING ? tsc - v->hidden : v->clock;
}

static void note_latest(struct kvm_simclock *sc, s64 tsc)
{
	struct kvm_vcpu_simclock *v;

	for_each_clock(v, sc)
		if (v->state != SIMCLOCK_OFF)
			sc->latest = max(sc->latest, clock_at(v, tsc));
}

u64 kvm_simclock_stopped_tsc(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;

	return READ_ONCE(v->clock) + v->hidden;
}

ktime_t kvm_simclock_stopped_ktime(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;

	return ktime_add_ns(v->first_ktime,
			    cycles_to_ns(READ_ONCE(v->clock) - v->first_clock));
}

static s64 timer_deadline(struct kvm_vcpu_simclock *v)
{
	u64 deadline = kvm_lapic_timer_deadline(v->vcpu);
	s64 clock = READ_ONCE(v->clock);
	u64 guest_tsc = kvm_read_l1_tsc(v->vcpu, clock + v->hidden);

	if (!deadline)
		return NEVER;
	return clock + (deadline > guest_tsc ? min(deadline - guest_tsc, FAR_CYCLES) : 0);
}

static enum hrtimer_restart kick_fn(struct hrtimer *timer)
{
	struct kvm_vcpu_simclock *v = container_of(timer, typeof(*v), kick);

	WRITE_ONCE(v->kick_tsc, NEVER);
	kvm_vcpu_kick(v->vcpu);
	return HRTIMER_NORESTART;
}

/*
 * Gets @v out of guest mode when its clock reaches @limit. A timer that is
 * due sooner stays: a spare exit now and then is cheaper than reprogramming
 * the hardware on every entry.
 */
static void exit_by(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v,
		    s64 limit, s64 tsc)
{
	s64 cycles;

	if (limit == NEVER)
		return;
	cycles = max(limit - clock_at(v, tsc), 0LL) + sc->config.exit_cycles;
	if (tsc + cycles >= READ_ONCE(v->kick_tsc))
		return;

	WRITE_ONCE(v->kick_tsc, tsc + cycles);
	hrtimer_start(&v->kick, cycles_to_ns(cycles) + MIN_RUN_NS, HRTIMER_MODE_REL_HARD);
}

static void resume(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v, s64 clock)
{
	WRITE_ONCE(v->clock, max(v->clock, clock));
	WRITE_ONCE(v->state, SIMCLOCK_STOPPED);

	if (sc->idle_until != NEVER) {
		sc->idle_until = NEVER;
		hrtimer_try_to_cancel(&sc->idle);
	}
}

/* The request makes it halt anew, and say so, if it finds nothing to do. */
static void wake(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v, s64 clock)
{
	resume(sc, v, clock);
	kvm_make_request(KVM_REQ_UNBLOCK, v->vcpu);
	kvm_vcpu_wake_up(v->vcpu);
}

/* Wakes the halted vCPUs whose timers the VM has reached, and looks around. */
static struct survey survey(struct kvm_simclock *sc, s64 tsc)
{
	struct survey s = { .slowest = NEVER, .next_deadline = NEVER };
	struct kvm_vcpu_simclock *v;

	note_latest(sc, tsc);
	for_each_clock(v, sc) {
		if (v->state == SIMCLOCK_HALTED && v->deadline <= sc->latest)
			wake(sc, v, v->deadline);

		if (v->state == SIMCLOCK_HALTED) {
			s.next_deadline = min(s.next_deadline, v->deadline);
		} else if (v->state != SIMCLOCK_OFF) {
			s.slowest = min(s.slowest, clock_at(v, tsc));
			s.nr_busy++;
		}
	}
	return s;
}

/*
 * A vCPU may enter with a lead of half the allowed drift and is stopped at
 * three quarters. The last quarter is for the host timer's latency.
 */
static bool too_far_ahead(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v,
			  const struct survey *s)
{
	s64 drift = sc->config.drift_cycles;

	return hiding(sc) && drift && v->clock - s->slowest > drift / 2;
}

static s64 horizon(struct kvm_simclock *sc, const struct survey *s)
{
	s64 drift = sc->config.drift_cycles;

	if (!drift || s->nr_busy < 2)
		return s->next_deadline;
	return min(s->next_deadline, s->slowest + drift * 3 / 4);
}

/* Acts on a change of any vCPU's state or clock. */
static struct survey settle(struct kvm_simclock *sc, s64 tsc)
{
	struct survey s = survey(sc, tsc);
	struct kvm_vcpu_simclock *v;

	for_each_clock(v, sc) {
		if (v->state == SIMCLOCK_RUNNING) {
			exit_by(sc, v, horizon(sc, &s), tsc);
		} else if (v->waiting && !too_far_ahead(sc, v, &s)) {
			WRITE_ONCE(v->waiting, false);
			rcuwait_wake_up(&v->wait);
		}
	}

	/* Time passes at its real rate, because a device may answer first. */
	if (!s.nr_busy && s.next_deadline < sc->idle_until) {
		sc->idle_until = s.next_deadline;
		hrtimer_start(&sc->idle, cycles_to_ns(s.next_deadline - sc->latest),
			      HRTIMER_MODE_REL_HARD);
	}
	return s;
}

static enum hrtimer_restart idle_fn(struct hrtimer *timer)
{
	struct kvm_simclock *sc = container_of(timer, struct kvm_simclock, idle);

	guard(raw_spinlock_irqsave)(&sc->lock);
	/* It may have been cancelled, or started anew, while we took the lock. */
	if (sc->idle_until != NEVER && !hrtimer_is_queued(timer)) {
		sc->latest = max(sc->latest, sc->idle_until);
		sc->idle_until = NEVER;
		settle(sc, rdtsc());
	}
	return HRTIMER_NORESTART;
}

static void set_hidden(struct kvm_vcpu_simclock *v, s64 hidden)
{
	adjust_tsc_offset_guest(v->vcpu, v->hidden - hidden);
	v->hidden = hidden;
}

/*
 * From the second reading of the TSC here to the one in kvm_simclock_exit(),
 * the host's work is hidden only as the constant exit_cycles. Keep it short,
 * and the same for every kind of exit.
 */
void kvm_simclock_enter(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;
	s64 tsc, behind, drift;
	struct survey s;

	guard(raw_spinlock)(&sc->lock);
	tsc = rdtsc();
	s = survey(sc, tsc);
	exit_by(sc, v, min(horizon(sc, &s), timer_deadline(v)), tsc);

	tsc = rdtsc_ordered();
	note_latest(sc, tsc);
	behind = sc->latest - v->clock;
	drift = sc->config.drift_cycles;
	/* A peer overran the horizon. Showing a little host time keeps order. */
	if (unlikely(drift && behind > drift)) {
		v->stats.forced_cycles += behind - drift;
		v->clock += behind - drift;
		behind = drift;
	}
	v->stats.max_drift_cycles = max_t(u64, v->stats.max_drift_cycles, behind);
	v->state = SIMCLOCK_RUNNING;
	set_hidden(v, tsc - v->clock);
}

void kvm_simclock_exit(struct kvm_vcpu *vcpu)
{
	s64 tsc = rdtsc_ordered();
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;

	guard(raw_spinlock)(&sc->lock);
	v->clock = max_t(s64, v->clock, clock_at(v, tsc) - sc->config.exit_cycles);
	v->state = SIMCLOCK_STOPPED;
	v->stats.exits++;
	settle(sc, tsc);
}

void kvm_simclock_halt(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;

	guard(raw_spinlock_irqsave)(&sc->lock);
	v->deadline = timer_deadline(v);
	v->state = SIMCLOCK_HALTED;
	settle(sc, rdtsc());
}

/*
 * A halted vCPU is busy from the moment that it is sent an interrupt, not
 * from when the host gets round to running it. It wakes at the sender's time.
 */
void kvm_simclock_interrupt(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu *sender = in_task() ? kvm_get_running_vcpu() : NULL;
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = &sc->vcpus[vcpu->vcpu_idx];
	s64 tsc;

	guard(raw_spinlock_irqsave)(&sc->lock);
	if (v->state != SIMCLOCK_HALTED)
		return;

	tsc = rdtsc();
	note_latest(sc, tsc);
	if (sender && sender->kvm == vcpu->kvm && kvm_simclock_active(sender))
		wake(sc, v, sender->arch.simclock->clock);
	else
		wake(sc, v, sc->latest);
	settle(sc, tsc);
}

static bool must_wait(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v)
{
	struct survey s;
	s64 tsc;

	guard(raw_spinlock_irqsave)(&sc->lock);
	tsc = rdtsc();
	/* Not every wake-up goes through kvm_simclock_interrupt(). */
	if (v->state == SIMCLOCK_HALTED) {
		note_latest(sc, tsc);
		resume(sc, v, sc->latest);
	}
	s = settle(sc, tsc);
	v->waiting = too_far_ahead(sc, v, &s);
	v->stats.waits += v->waiting;
	return v->waiting;
}

/* Before each entry. Returns true if it waited: look for signals, then retry. */
bool kvm_simclock_wait(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = vcpu->arch.simclock;
	ktime_t stop;

	if (!must_wait(sc, v))
		return false;

	kvm_vcpu_srcu_read_unlock(vcpu);
	stop = ktime_add_ns(ktime_get(), READ_ONCE(sc->config.spin_ns));
	while (READ_ONCE(v->waiting) && kvm_vcpu_can_poll(ktime_get(), stop))
		cpu_relax();
	rcuwait_wait_event(&v->wait, !READ_ONCE(v->waiting), TASK_INTERRUPTIBLE);
	kvm_vcpu_srcu_read_lock(vcpu);
	return true;
}

static void start_hiding(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v)
{
	struct kvm_vcpu *vcpu = v->vcpu;

	kvm_lapic_stop_host_timer(vcpu);

	guard(raw_spinlock_irqsave)(&sc->lock);
	/* Join the others' time, unless the guest has already seen a later one. */
	v->clock = 0;
	if (kvm_vcpu_has_run(vcpu))
		v->clock = min_t(u64, vcpu->arch.last_guest_tsc - vcpu->arch.l1_tsc_offset,
				 rdtsc()) - v->hidden;
	resume(sc, v, sc->latest);
	v->first_clock = v->clock;
	v->first_ktime = ktime_get();
	vcpu->arch.simclock = v;
}

static void stop_hiding(struct kvm_simclock *sc, struct kvm_vcpu_simclock *v)
{
	struct kvm_vcpu *vcpu = v->vcpu;
	ktime_t lag = ktime_sub(ktime_get(), kvm_simclock_stopped_ktime(vcpu));

	scoped_guard(raw_spinlock_irqsave, &sc->lock) {
		set_hidden(v, min_t(s64, sc->final_hidden, rdtsc() - v->clock));
		v->state = SIMCLOCK_OFF;
		vcpu->arch.simclock = NULL;
	}
	kvm_lapic_start_host_timer(vcpu, lag);
}

/* Only a vCPU's own thread can hand over its timer and write its offset. */
void kvm_simclock_follow_switch(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct kvm_vcpu_simclock *v = &sc->vcpus[vcpu->vcpu_idx];
	bool hide = hiding(sc);

	if (hide && !kvm_simclock_active(vcpu))
		start_hiding(sc, v);
	else if (!hide && kvm_simclock_active(vcpu))
		stop_hiding(sc, v);
}

/* After each exit or halt, before timer interrupts are injected. */
void kvm_simclock_poll(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu_simclock *v;

	kvm_simclock_follow_switch(vcpu);
	v = vcpu->arch.simclock;
	if (v && timer_deadline(v) <= READ_ONCE(v->clock))
		kvm_lapic_expire_timer(vcpu);
}

void kvm_simclock_configure(struct kvm *kvm, const struct kvm_simclock_config *config)
{
	struct kvm_simclock *sc = kvm->arch.simclock;

	kvm_set_or_clear_apicv_inhibit(kvm, APICV_INHIBIT_REASON_SIMCLOCK,
				       config->flags & KVM_SIMCLOCK_HIDE);

	scoped_guard(raw_spinlock_irqsave, &sc->lock) {
		s64 tsc = rdtsc();

		if (hiding(sc)) {
			note_latest(sc, tsc);
			sc->final_hidden = tsc - sc->latest;
		} else {
			sc->latest = tsc - sc->final_hidden;
		}
		sc->config = *config;
		settle(sc, tsc);
	}
	kvm_make_all_cpus_request(kvm, KVM_REQ_UNBLOCK);
}

int kvm_simclock_get_stats(struct kvm *kvm, struct kvm_simclock_stats *stats)
{
	struct kvm_simclock *sc = kvm->arch.simclock;
	struct kvm_vcpu_simclock *v;
	s64 tsc, hidden;

	if (stats->vcpu >= sc->nr_vcpus)
		return -ENOENT;
	v = &sc->vcpus[array_index_nospec(stats->vcpu, sc->nr_vcpus)];

	guard(raw_spinlock_irqsave)(&sc->lock);
	tsc = rdtsc();
	note_latest(sc, tsc);
	if (v->state == SIMCLOCK_OFF)
		hidden = v->hidden;
	else
		hidden = tsc - (v->state == SIMCLOCK_HALTED ? sc->latest : clock_at(v, tsc));

	*stats = v->stats;
	stats->hidden_cycles = max(hidden, 0LL);
	return 0;
}

static bool can_hide_time(struct kvm_vcpu *vcpu)
{
	return lapic_in_kernel(vcpu) && !vcpu->arch.guest_state_protected &&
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
	hrtimer_init(&sc->idle, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	sc->idle.function = idle_fn;
	sc->idle_until = NEVER;
	sc->nr_vcpus = nr_vcpus;

	kvm_for_each_vcpu(i, vcpu, kvm) {
		struct kvm_vcpu_simclock *v = &sc->vcpus[i];

		v->vcpu = vcpu;
		v->stats.vcpu = i;
		hrtimer_init(&v->kick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
		v->kick.function = kick_fn;
		v->kick_tsc = NEVER;
		rcuwait_init(&v->wait);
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
	kvm_simclock_configure(kvm, &(struct kvm_simclock_config){});

	guard(mutex)(&kvm->lock);
	kvm->arch.simclock->owned = false;
}

/* Before the vCPUs are freed, since the timers kick them. */
void kvm_simclock_destroy(struct kvm *kvm)
{
	struct kvm_simclock *sc = kvm->arch.simclock;
	struct kvm_vcpu_simclock *v;

	hrtimer_cancel(&sc->idle);
	for_each_clock(v, sc) {
		hrtimer_cancel(&v->kick);
		v->vcpu->arch.simclock = NULL;
	}
	kvm->arch.simclock = NULL;
	kvfree(sc);
}
