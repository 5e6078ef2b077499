// SPDX-License-Identifier: GPL-2.0
/*
 * Which vCPUs may run, and how far.
 *
 * Guest time is cut into windows. In each, the vCPUs take turns, lowest clock
 * first, to run to its end, and the next opens when all have got there. Only
 * contact between vCPUs can show that they did not really run at once, so a
 * spin or an IPI makes the windows short, and quiet lets them grow. See
 * Documentation/virt/kvm/x86/simclock.rst.
 */
#include <linux/kvm_host.h>

#include "kvm_cache_regs.h"
#include "simclock_sched.h"

/* A contact is misplaced by at most a window, so by this part of the quiet before it. */
#define QUIET_PER_WINDOW	32
/* A loop's registers have settled by then, unless it counts. */
#define MAX_PAUSES		3
/* A vCPU that was away from PAUSE for this many laps has done work, and spins anew. */
#define MAX_LAPS		16
/* One window in this many is short, so that a spin with no PAUSE can fill it. */
#define PROBE_PERIOD		16
/* Overtime comes in this many slices, which together make a quantum. */
#define OVERTIME_SLICES		32

static bool in_windows(struct kvm_simclock *sc)
{
	return simclock_hiding(sc) && READ_ONCE(sc->config.drift_cycles);
}

/* The other half of the drift is for the host timer's latency. */
static s64 longest_window(struct kvm_simclock *sc)
{
	return DIV_ROUND_UP(READ_ONCE(sc->config.drift_cycles), 2);
}

static s64 shortest_window(struct kvm_simclock *sc)
{
	s64 quantum = READ_ONCE(sc->config.quantum_cycles);

	return min_not_zero(quantum, longest_window(sc));
}

static s64 window_after(struct kvm_simclock *sc, s64 time)
{
	s64 length = (time - sc->last_contact) / QUIET_PER_WINDOW;

	return time + clamp(length, shortest_window(sc), longest_window(sc));
}

static struct simclock_vcpu *to_queued(const struct rb_node *node)
{
	return rb_entry_safe((struct rb_node *)node, struct simclock_vcpu, node);
}

static s64 due_time(struct rb_node *node)
{
	return node ? to_queued(node)->due : NEVER;
}

static s64 first_due(struct kvm_simclock *sc)
{
	return due_time(rb_first_cached(&sc->queue));
}

/*
 * Spinners look before anyone else moves on, and the newest first. Otherwise the
 * head of a queue could pass its lock to one that then looks at the earlier time.
 */
static s64 rank(struct simclock_vcpu *v)
{
	return v->spinning ? -v->spin_id : v->vcpu->vcpu_idx;
}

static bool due_before(struct rb_node *node, const struct rb_node *other)
{
	struct simclock_vcpu *a = to_queued(node), *b = to_queued(other);

	return a->due != b->due ? a->due < b->due : rank(a) < rank(b);
}

static bool is_queued(struct simclock_vcpu *v)
{
	return v->state != SIMCLOCK_OFF && v->state != SIMCLOCK_RUNNING;
}

void simclock_sched_set_state(struct kvm_simclock *sc, struct simclock_vcpu *v,
			      enum simclock_state state, s64 due)
{
	if (is_queued(v))
		rb_erase_cached(&v->node, &sc->queue);
	list_del_init(&v->link);
	sc->latest = max(sc->latest, READ_ONCE(v->time.clock));
	WRITE_ONCE(sc->nr[v->state], sc->nr[v->state] - 1);
	WRITE_ONCE(sc->nr[state], sc->nr[state] + 1);

	v->due = due;
	/* Publishes the clock. Pairs with has_turn(). */
	smp_store_release(&v->state, state);
	if (is_queued(v))
		rb_add_cached(&v->node, &sc->queue, due_before);
	if (state == SIMCLOCK_RUNNING)
		list_add(&v->link, &sc->running);
	else if (state == SIMCLOCK_PARKED)
		list_add(&v->link, &sc->parked);
	else if (state == SIMCLOCK_HALTED)
		v->has_halted = true;
}

static bool has_turn(struct simclock_vcpu *v)
{
	/* Pairs with simclock_sched_set_state(). */
	return smp_load_acquire(&v->state) == SIMCLOCK_RUNNING;
}

/* Gives a queued vCPU work to do at @time, if nothing has given it some sooner. */
static void rouse(struct kvm_simclock *sc, struct simclock_vcpu *v, s64 time)
{
	time = min(max(time, v->time.clock), v->due);
	simclock_sched_set_state(sc, v, SIMCLOCK_READY, time);
}

static void poll_parked(struct kvm_simclock *sc, s64 time)
{
	struct simclock_vcpu *v, *next;

	list_for_each_entry_safe(v, next, &sc->parked, link) {
		/* Without windows there would be no later poll. */
		if (in_windows(sc) && simclock_watch_unchanged(&v->watch))
			v->paused = max(v->paused, time);
		else
			rouse(sc, v, time);
	}
	sc->stirred = false;
}

/* The caller must end its wait for that turn. */
static struct simclock_vcpu *give_turn_to_first(struct kvm_simclock *sc)
{
	struct simclock_vcpu *v = to_queued(rb_first_cached(&sc->queue));

	WRITE_ONCE(v->time.clock, v->due);
	v->resumed = v->due;
	v->seen = max(v->due, sc->latest);
	v->nr_pauses = 0;
	v->nr_overtimes = 0;
	v->stats.max_drift_cycles = max_t(s64, v->stats.max_drift_cycles, v->seen - v->due);
	simclock_sched_set_state(sc, v, SIMCLOCK_RUNNING, NEVER);

	/* The request makes it halt anew, and say so, if it finds nothing to do. */
	kvm_make_request(KVM_REQ_UNBLOCK, v->vcpu);
	kvm_vcpu_wake_up(v->vcpu);
	return v;
}

static void end_window_by(struct kvm_simclock *sc, s64 time)
{
	struct simclock_vcpu *v;

	if (time >= sc->window_end)
		return;

	WRITE_ONCE(sc->window_end, time);
	/* Each sets its own timer, on its own processor. */
	list_for_each_entry(v, &sc->running, link)
		kvm_vcpu_kick(v->vcpu);
}

s64 simclock_sched_present(struct kvm_simclock *sc)
{
	struct simclock_vcpu *v;

	list_for_each_entry(v, &sc->running, link)
		sc->latest = max(sc->latest, simclock_read(v));
	return sc->latest;
}

/* Time passes at its real rate, because a device may answer first. */
static void idle_until(struct kvm_simclock *sc, s64 time)
{
	if (time >= sc->idle_until)
		return;

	sc->idle_until = time;
	hrtimer_start(&sc->idle, simclock_ns(time - sc->latest), HRTIMER_MODE_REL_HARD);
}

static void stop_idling(struct kvm_simclock *sc)
{
	if (sc->idle_until == NEVER)
		return;

	sc->idle_until = NEVER;
	hrtimer_try_to_cancel(&sc->idle);
}

static enum hrtimer_restart idle_fn(struct hrtimer *timer)
{
	struct kvm_simclock *sc = container_of(timer, struct kvm_simclock, idle);

	guard(raw_spinlock_irqsave)(&sc->lock);
	/* It may have been cancelled, or started anew, while we took the lock. */
	if (sc->idle_until != NEVER && !hrtimer_is_queued(timer)) {
		sc->latest = max(sc->latest, sc->idle_until);
		sc->idle_until = NEVER;
		sc->stirred = true;
		simclock_sched_dispatch(sc);
	}
	return HRTIMER_NORESTART;
}

static bool all_are_waiting(struct kvm_simclock *sc)
{
	return !sc->nr[SIMCLOCK_READY] && first_due(sc) > sc->latest;
}

static void open_window(struct kvm_simclock *sc)
{
	s64 start = all_are_waiting(sc) ? sc->latest : first_due(sc), end;

	if (sc->stirred || !all_are_waiting(sc))
		poll_parked(sc, start);

	if (all_are_waiting(sc)) {
		end = sc->nr[SIMCLOCK_PARKED] ? window_after(sc, start) : NEVER;
		WRITE_ONCE(sc->window_end, 0);
		idle_until(sc, min(first_due(sc), end));
		return;
	}
	stop_idling(sc);

	start = first_due(sc);
	end = ++sc->nr_windows % PROBE_PERIOD ? window_after(sc, start) :
						start + shortest_window(sc);
	/* One that is alone need not stop before another is due. */
	if (!sc->nr[SIMCLOCK_PARKED])
		end = max(end, due_time(rb_next(rb_first_cached(&sc->queue))));
	sc->window_start = start;
	WRITE_ONCE(sc->window_end, end);
}

/* With no limit on drift nobody waits, and timers follow the furthest clock. */
static void dispatch_freely(struct kvm_simclock *sc)
{
	poll_parked(sc, simclock_sched_present(sc));
	while (first_due(sc) <= sc->latest)
		rcuwait_wake_up(&give_turn_to_first(sc)->wait);

	if (sc->nr[SIMCLOCK_RUNNING])
		stop_idling(sc);
	else
		idle_until(sc, first_due(sc));
	end_window_by(sc, first_due(sc));
	WRITE_ONCE(sc->window_end, first_due(sc));
}

static struct simclock_vcpu *give_turn_in_window(struct kvm_simclock *sc)
{
	u64 max_running = sc->config.max_running ?: sc->nr_vcpus;

	if (!sc->nr[SIMCLOCK_RUNNING] &&
	    (!sc->nr[SIMCLOCK_READY] || first_due(sc) >= sc->window_end))
		open_window(sc);
	if (sc->nr[SIMCLOCK_RUNNING] >= max_running || first_due(sc) >= sc->window_end)
		return NULL;
	return give_turn_to_first(sc);
}

/* Returns the first vCPU that was given a turn, if it is for the caller to wake. */
static struct simclock_vcpu *dispatch(struct kvm_simclock *sc)
{
	struct simclock_vcpu *first, *v;

	if (!in_windows(sc)) {
		dispatch_freely(sc);
		return NULL;
	}

	first = give_turn_in_window(sc);
	while (first && (v = give_turn_in_window(sc)))
		rcuwait_wake_up(&v->wait);
	return first;
}

/* Acts on a change of any vCPU's state. */
void simclock_sched_dispatch(struct kvm_simclock *sc)
{
	struct simclock_vcpu *v = dispatch(sc);

	if (v)
		rcuwait_wake_up(&v->wait);
}

/*
 * @v met another vCPU at some time from @from to @to, and we cannot tell when.
 * Time that is uncertain for several vCPUs counts once.
 */
static void note_uncertain(struct kvm_simclock *sc, struct simclock_vcpu *v,
			   s64 from, s64 to)
{
	s64 uncounted = to - max(from, sc->uncertain_until);

	if (uncounted > 0) {
		v->stats.uncertain_cycles += uncounted;
		sc->uncertain_until = to;
	}
}

static void shorten_windows(struct kvm_simclock *sc, s64 time)
{
	sc->last_contact = max(sc->last_contact, time);
	end_window_by(sc, time + shortest_window(sc));
}

/* @v has done more than look at memory and find it unchanged. */
static void note_progress(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	sc->stirred = true;
	if (!v->spinning)
		return;

	v->spinning = false;
	note_uncertain(sc, v, v->paused, v->seen);
	shorten_windows(sc, v->resumed);
}

static s64 wake_time(struct simclock_vcpu *v)
{
	s64 deadline = simclock_timer_deadline(v);

	return v->time.ipi_time > v->time.clock ? min(deadline, v->time.ipi_time) : deadline;
}

void kvm_simclock_halt(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);

	simclock_cancel_kick(v);

	guard(raw_spinlock_irqsave)(&sc->lock);
	note_progress(sc, v);
	simclock_sched_set_state(sc, v, SIMCLOCK_HALTED, wake_time(v));
	simclock_sched_dispatch(sc);
}

/* Returns true if any differs from what was saved before. */
static bool save_regs(struct simclock_vcpu *v, unsigned long *regs, int nr_regs)
{
	unsigned long changed = 0;

	for (int i = 0; i < nr_regs; i++) {
		unsigned long value = kvm_register_read_raw(v->vcpu, i);

		changed |= value ^ regs[i];
		regs[i] = value;
	}
	return changed;
}

static void park(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	if (!v->spinning) {
		v->spinning = true;
		sc->stirred = true;
		note_uncertain(sc, v, v->time.clock, simclock_sched_present(sc));
		shorten_windows(sc, v->time.clock);
	}
	simclock_sched_set_state(sc, v, SIMCLOCK_PARKED, wake_time(v));
}

/*
 * A vCPU that is soon back at a PAUSE with the same registers will go round
 * until memory changes, so its loop need not be run. Any other spin has to be.
 */
int kvm_simclock_emulate_pause(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);
	int ret = kvm_skip_emulated_instruction(vcpu);
	s64 clock = v->time.clock;
	s64 away = clock - (v->spinning ? v->resumed : v->paused);
	bool changed, soon = away < shortest_window(sc) / 2;

	if (!v->time.traps_pause)
		return ret;
	changed = save_regs(v, v->pause_regs, ARRAY_SIZE(v->pause_regs));
	if (soon && !changed)
		simclock_watch_loop(&v->watch);

	guard(raw_spinlock_irqsave)(&sc->lock);
	if (soon && !changed) {
		v->lap_cycles = away;
		park(sc, v);
	} else {
		note_progress(sc, v);
		if (!soon || away > MAX_LAPS * v->lap_cycles)
			v->spin_id = ++sc->nr_spins;
		if (!soon)
			v->nr_pauses = 0;
		if (++v->nr_pauses == MAX_PAUSES) {
			shorten_windows(sc, clock);
			note_uncertain(sc, v, clock, max(sc->latest, sc->window_end));
		}
	}
	v->paused = clock;
	simclock_sched_dispatch(sc);
	return ret;
}
EXPORT_SYMBOL_GPL(kvm_simclock_emulate_pause);

static void send_ipi(struct kvm_simclock *sc, struct simclock_vcpu *v, s64 time)
{
	s64 pending = v->time.ipi_time;

	shorten_windows(sc, time);
	/* It arrives late at a vCPU that is ahead, and early beside another. */
	note_uncertain(sc, v, time, simclock_read(v));
	if (pending >= sc->window_start) {
		note_uncertain(sc, v, min(time, pending), max(time, pending));
		time = min(time, pending);
	}
	WRITE_ONCE(v->time.ipi_time, time);
	if (is_queued(v))
		rouse(sc, v, time);
}

static void wake(struct kvm_simclock *sc, struct simclock_vcpu *v, s64 time)
{
	rouse(sc, v, time);
	if (in_windows(sc))
		end_window_by(sc, window_after(sc, time));
}

/*
 * A halted vCPU is busy from the moment that it is sent an interrupt, not
 * from when the host gets round to running it.
 */
void kvm_simclock_interrupt(struct kvm_vcpu *vcpu)
{
	struct kvm_vcpu *sender = in_task() ? kvm_get_running_vcpu() : NULL;
	bool is_ipi = sender && sender->kvm == vcpu->kvm && kvm_simclock_active(sender);
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);

	if (sender == vcpu)
		return;

	guard(raw_spinlock_irqsave)(&sc->lock);
	if (is_ipi && v->state != SIMCLOCK_OFF && in_windows(sc))
		send_ipi(sc, v, sender->arch.simclock->clock);
	else if (v->state == SIMCLOCK_HALTED)
		wake(sc, v, is_ipi ? sender->arch.simclock->clock : simclock_sched_present(sc));
	else
		return;
	simclock_sched_dispatch(sc);
}

/* A poll that gets further stops soon, so that the others' windows shorten too. */
static s64 turn_end(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	s64 end = max(READ_ONCE(sc->window_end), v->overtime_end);

	if (v->spinning)
		return min(end, v->resumed + shortest_window(sc));
	/* Unless it gets to its next PAUSE and parks, it will wake in the past. */
	if (v->nr_pauses && v->nr_pauses < MAX_PAUSES && v->paused >= end)
		return end + shortest_window(sc) / 2;
	return end;
}

/* Returns the time by which @v must exit. */
s64 simclock_sched_prepare_entry(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	unsigned int nr_awake = READ_ONCE(sc->nr[SIMCLOCK_RUNNING]) +
				READ_ONCE(sc->nr[SIMCLOCK_READY]) +
				READ_ONCE(sc->nr[SIMCLOCK_PARKED]);

	v->time.traps_pause = in_windows(sc) && nr_awake > 1 && v->nr_pauses < MAX_PAUSES;
	return min(turn_end(sc, v), READ_ONCE(v->time.ipi_time) ?: NEVER);
}

static bool ipi_is_due(struct simclock_vcpu *v)
{
	s64 ipi_time = READ_ONCE(v->time.ipi_time);

	return ipi_time && ipi_time <= v->time.clock;
}

static bool is_turn_over(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	return has_turn(v) && v->time.clock >= turn_end(sc, v);
}

/*
 * A turn that changes no register may be a spin with no PAUSE, or an interpreter
 * that counts in memory. It is stuck only if its loop changes no memory either.
 */
static bool is_stuck(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	if (!v->time.traps_pause || v->nr_pauses ||
	    v->time.clock - v->resumed < shortest_window(sc) / 2)
		return v->stuck;

	return !save_regs(v, v->turn_regs, ARRAY_SIZE(v->turn_regs)) &&
	       simclock_watch_loop(&v->watch);
}

/* The start and the end of such a spin are contact, at a time that is not known. */
static void note_stuck(struct kvm_simclock *sc, struct simclock_vcpu *v, bool stuck)
{
	s64 clock = v->time.clock, last_probe = clock - PROBE_PERIOD * longest_window(sc);

	if (stuck == v->stuck)
		return;

	v->stuck = stuck;
	note_uncertain(sc, v, min(v->resumed, max(sc->last_contact, last_probe)),
		       max(clock, sc->latest));
	shorten_windows(sc, clock);
}

/*
 * If a turn ends inside a fair lock, the others queue for it. Each then gets it
 * for a turn, however briefly it is needed, and the queue never drains. A vCPU
 * with interrupts off may be inside one, so it can be let out first. That hides
 * any real contention for the lock.
 */
static bool give_overtime(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	if (!(sc->config.flags & KVM_SIMCLOCK_OVERTIME) || v->nr_overtimes == OVERTIME_SLICES ||
	    v->nr_pauses >= MAX_PAUSES || kvm_get_rflags(v->vcpu) & X86_EFLAGS_IF)
		return false;

	v->nr_overtimes++;
	v->overtime_end = v->time.clock + DIV_ROUND_UP(shortest_window(sc), OVERTIME_SLICES);
	note_uncertain(sc, v, v->resumed, v->overtime_end);
	return true;
}

/* Returns the vCPU that takes over, which the caller must wake. */
static struct simclock_vcpu *reschedule(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	/* Before the lock, since this reads the guest's memory. */
	bool stuck = is_turn_over(sc, v) ? is_stuck(sc, v) : v->stuck;
	s64 ipi_time;

	guard(raw_spinlock_irqsave)(&sc->lock);
	ipi_time = v->time.ipi_time;
	if (v->state == SIMCLOCK_HALTED) {
		/* It halted anew before its IPI was recorded, or no hook saw the cause. */
		wake(sc, v, ipi_time >= sc->window_start ? ipi_time : simclock_sched_present(sc));
	} else if (v->state == SIMCLOCK_RUNNING && ipi_is_due(v)) {
		WRITE_ONCE(v->time.ipi_time, 0);
		kvm_make_request(KVM_REQ_EVENT, v->vcpu);
	} else if (is_turn_over(sc, v)) {
		note_progress(sc, v);
		if (give_overtime(sc, v))
			return NULL;
		note_stuck(sc, v, stuck);
		simclock_sched_set_state(sc, v, SIMCLOCK_READY, v->time.clock);
	}
	return dispatch(sc);
}

/* Before each entry. Returns true if the vCPU must look for work and retry. */
bool kvm_simclock_wait(struct kvm_vcpu *vcpu)
{
	struct kvm_simclock *sc = vcpu->kvm->arch.simclock;
	struct simclock_vcpu *v = to_simclock_vcpu(vcpu);
	struct simclock_vcpu *next;
	ktime_t stop;

	if (has_turn(v) && v->time.clock < turn_end(sc, v) && !ipi_is_due(v)) {
		simclock_sample(sc, v);
		return false;
	}

	next = READ_ONCE(v->state) == SIMCLOCK_PARKED ? NULL : reschedule(sc, v);
	if (has_turn(v)) {
		if (next)
			rcuwait_wake_up(&next->wait);
		return true;
	}
	/* A plain wake-up may queue it behind another vCPU, and leave this processor idle. */
	if (next)
		wake_up_interruptible_sync(&next->handoff);

	v->stats.waits++;
	simclock_cancel_kick(v);
	kvm_vcpu_srcu_read_unlock(vcpu);
	stop = ktime_add_ns(ktime_get(), READ_ONCE(sc->config.spin_ns));
	while (!has_turn(v) && kvm_vcpu_can_poll(ktime_get(), stop))
		cpu_relax();
	prepare_to_rcuwait(&v->wait);
	wait_event_interruptible(v->handoff, has_turn(v));
	finish_rcuwait(&v->wait);
	kvm_vcpu_srcu_read_lock(vcpu);
	return true;
}

void simclock_sched_init(struct kvm_simclock *sc)
{
	sc->queue = RB_ROOT_CACHED;
	INIT_LIST_HEAD(&sc->running);
	INIT_LIST_HEAD(&sc->parked);
	sc->nr[SIMCLOCK_OFF] = sc->nr_vcpus;
	sc->window_start = 1;
	hrtimer_init(&sc->idle, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	sc->idle.function = idle_fn;
	sc->idle_until = NEVER;

	for (unsigned int i = 0; i < sc->nr_vcpus; i++) {
		INIT_LIST_HEAD(&sc->vcpus[i].link);
		rcuwait_init(&sc->vcpus[i].wait);
		init_waitqueue_head(&sc->vcpus[i].handoff);
	}
}
