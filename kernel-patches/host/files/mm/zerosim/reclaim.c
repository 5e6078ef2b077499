// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping a store within its budget. Resident and stored pages share it, so
 * the resident set shrinks as the archive grows. A worker keeps some room
 * free; a fault that finds none makes its own.
 */
#include <linux/sched/signal.h>

#include "store.h"

/* With less than this resident, a guest would do nothing but fault. */
#define MIN_RESIDENT	(ZEROSIM_MIN_BUDGET / 2)

/*
 * KVM retries every fault that overlaps an unmapping in time, whatever its
 * address, so reclaim works in batches.
 */
static s64 batch_bytes(struct zsim_store *store)
{
	return clamp(store->budget / 64, 2 * ZEROSIM_FRAME_SIZE, SZ_32M);
}

static u64 queue_bytes(struct zsim_store *store, enum zsim_age age)
{
	return READ_ONCE(store->queues[age].bytes);
}

/* What is left of the budget. Spares count as room, unless they are reserved. */
static s64 room(struct zsim_store *store)
{
	return store->budget - zsim_stored_bytes(store) -
	       zsim_reserved_spares(store) * ZEROSIM_FRAME_SIZE -
	       queue_bytes(store, ZSIM_MAPPED) - queue_bytes(store, ZSIM_UNMAPPED);
}

static bool too_many_spares(struct zsim_store *store)
{
	long unreserved = READ_ONCE(store->nr_spares) - zsim_reserved_spares(store);

	return unreserved > 0 && (s64)(unreserved * ZEROSIM_FRAME_SIZE) > room(store);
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
	struct zerosim_stats *stats = &store->stats;

	guard(spinlock)(&store->lock);
	stats->stored_bytes_peak = max(stats->stored_bytes_peak, stored);
	stats->spilled_bytes_peak = max(stats->spilled_bytes_peak, spilled);
}

/* Unmaps the oldest mapped frame, or evicts the oldest unmapped one. */
static int advance_oldest(struct zsim_store *store, enum zsim_age age)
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

	if (age == ZSIM_MAPPED) {
		zsim_frame_unmap(store, frame);
		zsim_frame_enqueue(store, frame, ZSIM_UNMAPPED);
		return 0;
	}

	err = zsim_frame_evict(store, frame);
	note_peaks(store);
	return err;
}

static int reclaim(struct zsim_store *store, s64 wanted)
{
	int err = 0;

	while (!err && (room(store) < wanted || zsim_needs_spare(store))) {
		u64 mapped = queue_bytes(store, ZSIM_MAPPED);
		u64 unmapped = queue_bytes(store, ZSIM_UNMAPPED);

		if (zsim_stored_bytes(store) + MIN_RESIDENT > store->budget)
			return -ENOSPC;
		if (mapped + unmapped < MIN_RESIDENT / 2)
			break;
		if (fatal_signal_pending(current))
			return -EINTR;

		/* A frame gets a quarter of its stay to show that it is in use. */
		err = advance_oldest(store, unmapped < mapped / 3 ? ZSIM_MAPPED :
								    ZSIM_UNMAPPED);
		/* A frame that does not compress leaves a spare, but no room for it. */
		trim_spares(store);
		cond_resched();
	}
	return err;
}

void zsim_reclaim_work(struct work_struct *work)
{
	struct zsim_store *store = container_of(work, struct zsim_store, reclaim_work);

	/* Failures are for the fault that really needs the room to report. */
	reclaim(store, 2 * batch_bytes(store));
}

/* Makes room for one more frame. The caller holds no frame's lock. */
int zsim_make_room(struct zsim_store *store)
{
	s64 left = room(store);

	if (left < (s64)ZEROSIM_FRAME_SIZE || zsim_needs_spare(store)) {
		int err = reclaim(store, ZEROSIM_FRAME_SIZE);

		if (err)
			return err;
	}
	if (left < batch_bytes(store))
		queue_work(system_unbound_wq, &store->reclaim_work);

	trim_spares(store);
	return 0;
}
