// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping a store within its budget. Resident and stored pages share it, so
 * the resident set shrinks as the archive grows. A worker keeps some room
 * free; a fault that finds none makes its own. The resident set also shrinks
 * when something else takes the host's memory.
 */
#include <linux/fs.h>
#include <linux/sched/signal.h>
#include <linux/shrinker.h>

#include "store.h"

/* With less than this resident, a guest would do nothing but fault. */
#define MIN_RESIDENT	(ZEROSIM_MIN_BUDGET / 2)
/* The store gives way before the host has less than this available. */
#define HOST_RESERVE	SZ_16M

static s64 headroom(struct zsim_store *store)
{
	return clamp(store->budget / 64, 2 * ZEROSIM_FRAME_SIZE, SZ_32M);
}

/* Spilled packs that are still in memory count, since the host can swap them. */
static s64 host_room(struct zsim_store *store)
{
	long pages = si_mem_available() + READ_ONCE(store->archive.tier.spill->f_mapping->nrpages);

	return pages * (s64)PAGE_SIZE - HOST_RESERVE;
}

/* What is left of the budget, or of the host. Spares count, unless they are reserved. */
s64 zsim_room(struct zsim_store *store)
{
	s64 reserved = zsim_reserved_spares(store) * ZEROSIM_FRAME_SIZE;
	s64 spare = READ_ONCE(store->nr_spares) * ZEROSIM_FRAME_SIZE;
	s64 unused = store->budget - zsim_stored_bytes(store) - zsim_queued_bytes(store);

	return min(unused, host_room(store) + spare) - reserved;
}

static bool too_many_spares(struct zsim_store *store)
{
	long unreserved = READ_ONCE(store->nr_spares) - zsim_reserved_spares(store);

	return unreserved > 0 && (s64)(unreserved * ZEROSIM_FRAME_SIZE) > zsim_room(store);
}

static void trim_spares(struct zsim_store *store)
{
	while (too_many_spares(store) && zsim_free_spare(store))
		;
}

static void note_peaks(struct zsim_store *store)
{
	u64 stored = zsim_stored_bytes(store);
	u64 spilled = ztier_spilled_bytes(&store->archive.tier);

	guard(spinlock)(&store->lock);
	store->stored_peak = max(store->stored_peak, stored);
	store->spilled_peak = max(store->spilled_peak, spilled);
}

static int evict_oldest(struct zsim_store *store, enum zsim_age age)
{
	struct list_head *frames = &store->queues[age].frames;
	struct zsim_frame *frame;
	unsigned long index;
	int err;

	scoped_guard(spinlock, &store->lock) {
		if (list_empty(frames))
			return 0;
		index = list_first_entry(frames, struct zsim_frame, link)->index;
		/* Let a concurrent reclaimer take the next one. */
		list_rotate_left(frames);
	}

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_slot_frame(store, index);
	if (!frame || frame->age != age)
		return 0;
	if (age == ZSIM_SPENT) {
		zsim_frame_drop(store, frame);
		return 0;
	}

	err = zsim_frame_evict(store, frame);
	note_peaks(store);
	return err;
}

/* Returns the age of the frames to evict next, having unmapped some if need be. */
static enum zsim_age next_victims(struct zsim_store *store)
{
	if (zsim_queue_bytes(store, ZSIM_SPENT))
		return ZSIM_SPENT;
	if (!zsim_queue_bytes(store, ZSIM_UNMAPPED))
		zsim_unmap_oldest(store);
	return ZSIM_UNMAPPED;
}

static int reclaim(struct zsim_store *store, s64 wanted)
{
	int err = 0;

	while (!err && (zsim_room(store) < wanted || zsim_needs_spare(store))) {
		if (zsim_stored_bytes(store) + MIN_RESIDENT > store->budget)
			return -ENOSPC;
		if (zsim_queued_bytes(store) < MIN_RESIDENT / 2)
			break;
		if (fatal_signal_pending(current))
			return -EINTR;

		err = evict_oldest(store, next_victims(store));
		/* A frame that does not compress leaves a spare, but no room for it. */
		trim_spares(store);
		cond_resched();
	}
	return err;
}

static void reclaim_work(struct work_struct *work)
{
	struct zsim_store *store = container_of(work, struct zsim_store, reclaim_work);

	while (zsim_queue_bytes(store, ZSIM_SPENT)) {
		evict_oldest(store, ZSIM_SPENT);
		cond_resched();
	}
	/* Failures are for the fault that really needs the room to report. */
	reclaim(store, 2 * headroom(store));
	trim_spares(store);
}

/* Makes room for one more frame. The caller holds no frame's lock. */
int zsim_make_room(struct zsim_store *store)
{
	s64 left = zsim_room(store);

	if (left < (s64)ZEROSIM_FRAME_SIZE || zsim_needs_spare(store)) {
		int err = reclaim(store, ZEROSIM_FRAME_SIZE);

		if (err)
			return err;
	}
	/* On the only processor, the worker would just add context switches. */
	if (num_online_cpus() > 1 &&
	    (left < headroom(store) || zsim_queue_bytes(store, ZSIM_SPENT)))
		queue_work(system_unbound_wq, &store->reclaim_work);

	trim_spares(store);
	return 0;
}

static unsigned long count_objects(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct zsim_store *store = shrinker->private_data;
	long pages = atomic_long_read(&store->resident_pages) - MIN_RESIDENT / PAGE_SIZE;

	return host_room(store) < 0 ? max(pages, 0L) : 0;
}

/*
 * Eviction allocates under locks that our caller may hold, so the worker must
 * do it. The short wait keeps the caller from running ahead to the OOM killer.
 */
static unsigned long scan_objects(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct zsim_store *store = shrinker->private_data;
	long freed = atomic_long_read(&store->resident_pages);

	if (host_room(store) >= 0 || current_work() == &store->reclaim_work)
		return SHRINK_STOP;

	queue_work(system_unbound_wq, &store->reclaim_work);
	schedule_timeout_killable(1);
	freed -= atomic_long_read(&store->resident_pages);
	return freed > 0 ? freed : SHRINK_STOP;
}

int zsim_reclaim_init(struct zsim_store *store)
{
	INIT_WORK(&store->reclaim_work, reclaim_work);
	store->shrinker = shrinker_alloc(0, "mm-zerosim");
	if (!store->shrinker)
		return -ENOMEM;

	store->shrinker->count_objects = count_objects;
	store->shrinker->scan_objects = scan_objects;
	store->shrinker->seeks = 0;
	store->shrinker->private_data = store;
	shrinker_register(store->shrinker);
	return 0;
}

void zsim_reclaim_stop(struct zsim_store *store)
{
	shrinker_free(store->shrinker);
	cancel_work_sync(&store->reclaim_work);
}
