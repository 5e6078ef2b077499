/* SPDX-License-Identifier: GPL-2.0 */
/* What the guest clock shares with the scheduler of its vCPUs. */
#ifndef __KVM_X86_SIMCLOCK_SCHED_H
#define __KVM_X86_SIMCLOCK_SCHED_H

#include <linux/hrtimer.h>
#include <linux/rbtree.h>
#include <linux/rcuwait.h>
#include <linux/wait.h>

#include "simclock.h"
#include "simclock_watch.h"

#define NEVER		S64_MAX

enum simclock_state {
	SIMCLOCK_OFF,
	SIMCLOCK_RUNNING,	/* has a turn, in guest mode or not */
	SIMCLOCK_READY,		/* waits for a turn */
	SIMCLOCK_PARKED,	/* spins, and waits for memory to change */
	SIMCLOCK_HALTED,
	NR_SIMCLOCK_STATES
};

struct simclock_vcpu {
	struct kvm_vcpu_simclock time;
	struct kvm_vcpu *vcpu;
	struct kvm_simclock_stats stats;

	s64 first_clock;	/* one moment on both scales, for the APIC */
	ktime_t first_ktime;

	struct hrtimer kick;	/* ends guest mode */
	s64 kick_tsc;
	s64 armed_tsc;
	s64 entry_cycles;	/* from arming @kick to starting the clock */

	enum simclock_state state;
	s64 due;		/* when its next turn starts */
	struct rb_node node;
	struct list_head link;
	struct rcuwait wait;	/* for a turn; can be woken under the lock */
	wait_queue_head_t handoff;	/* the same, and can take the waker's processor */
	s64 overtime_end;
	unsigned int nr_overtimes;	/* in this turn */

	unsigned long pause_regs[NR_VCPU_REGS];
	s64 paused;		/* its clock at the last PAUSE */
	s64 resumed;		/* and when it went on from there */
	s64 seen;		/* the furthest clock then, whose stores it sees */
	s64 lap_cycles;		/* once round its last loop */
	s64 spin_id;		/* rises with each spin in the VM */
	unsigned int nr_pauses;	/* close together, with registers that differ */
	bool spinning;		/* was parked, and has not got further since */
	struct simclock_watch watch;

	unsigned long turn_regs[VCPU_REGS_RIP];	/* as its last turn ran out */
	bool stuck;		/* and that turn had changed none of them */

	s64 sampled;		/* its clock at the last entry */
	s64 sample_due;
	bool has_halted;	/* since then */
};

struct kvm_simclock {
	raw_spinlock_t lock;	/* for turns, halts, PAUSEs and interrupts */
	struct kvm_simclock_config config;
	bool owned;
	s64 latest;		/* the furthest any clock is known to have been */
	s64 final_hidden;	/* every vCPU's, once hiding has ended */

	struct rb_root_cached queue;	/* those that are ready, parked or halted */
	struct list_head running;
	struct list_head parked;
	unsigned int nr[NR_SIMCLOCK_STATES];
	s64 nr_spins;

	u64 nr_windows;
	s64 window_start;
	s64 window_end;
	s64 last_contact;	/* between two vCPUs */
	s64 uncertain_until;
	bool stirred;		/* memory may have changed since the last poll */

	struct hrtimer idle;	/* passes time while no vCPU has work */
	s64 idle_until;

	struct simclock_sampler __rcu *sampler;

	unsigned int nr_vcpus;
	struct simclock_vcpu vcpus[] __counted_by(nr_vcpus);
};

static inline struct simclock_vcpu *to_simclock_vcpu(struct kvm_vcpu *vcpu)
{
	return &vcpu->kvm->arch.simclock->vcpus[vcpu->vcpu_idx];
}

static inline u64 simclock_ns(u64 cycles)
{
	return mul_u64_u32_div(cycles, NSEC_PER_MSEC, tsc_khz);
}

static inline bool simclock_hiding(struct kvm_simclock *sc)
{
	return READ_ONCE(sc->config.flags) & KVM_SIMCLOCK_HIDE;
}

/* For any thread. A race with an entry makes it too small, never too large. */
static inline s64 simclock_read(struct simclock_vcpu *v)
{
	s64 tsc = rdtsc_ordered();

	if (!READ_ONCE(v->time.in_guest))
		return READ_ONCE(v->time.clock);
	/* Pairs with the order of the stores in kvm_simclock_start(). */
	smp_rmb();
	return tsc - READ_ONCE(v->time.hidden);
}

s64 simclock_timer_deadline(struct simclock_vcpu *v);
void simclock_cancel_kick(struct simclock_vcpu *v);
void simclock_sample(struct kvm_simclock *sc, struct simclock_vcpu *v);

void simclock_sched_init(struct kvm_simclock *sc);
s64 simclock_sched_prepare_entry(struct kvm_simclock *sc, struct simclock_vcpu *v);

/* Under the lock. */
void simclock_sched_set_state(struct kvm_simclock *sc, struct simclock_vcpu *v,
			      enum simclock_state state, s64 due);
void simclock_sched_dispatch(struct kvm_simclock *sc);
s64 simclock_sched_present(struct kvm_simclock *sc);

#endif /* __KVM_X86_SIMCLOCK_SCHED_H */
