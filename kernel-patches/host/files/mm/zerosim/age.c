// SPDX-License-Identifier: GPL-2.0
/*
 * Unmapping the oldest frames, so that a fault can show which are in use.
 *
 * Each unmapping makes KVM flush every vCPU's TLB and retry the faults that are
 * in flight, so neighbouring frames are unmapped together.
 */
#include <linux/fs.h>
#include <linux/sort.h>

#include "store.h"

#define BATCH_FRAMES	32

struct batch {
	unsigned int nr;
	unsigned long indices[BATCH_FRAMES];
};

static s64 batch_bytes(struct zsim_store *store)
{
	return clamp(zsim_queued_bytes(store) / 32, ZEROSIM_FRAME_SIZE,
		     BATCH_FRAMES * ZEROSIM_FRAME_SIZE);
}

static void claim_oldest(struct zsim_store *store, struct batch *batch)
{
	enum zsim_age age = zsim_queue_bytes(store, ZSIM_PASSING) ? ZSIM_PASSING : ZSIM_MAPPED;
	s64 wanted = batch_bytes(store);
	struct zsim_frame *frame;

	guard(spinlock)(&store->lock);
	list_for_each_entry(frame, &store->queues[age].frames, link) {
		if (frame->batch)
			continue;
		frame->batch = batch;
		batch->indices[batch->nr++] = frame->index;
		wanted -= frame->charge;
		if (wanted <= 0 || batch->nr == BATCH_FRAMES)
			break;
	}
}

static int compare_indices(const void *a, const void *b)
{
	return *(const long *)a - *(const long *)b;
}

static void unmap_batch(struct zsim_store *store, struct batch *batch)
{
	const unsigned long *first, *last, *end = batch->indices + batch->nr;

	sort(batch->indices, batch->nr, sizeof(*batch->indices), compare_indices, NULL);
	for (first = batch->indices; first < end; first = last + 1) {
		for (last = first; last + 1 < end && last[1] == *last + 1; last++)
			;
		unmap_mapping_pages(store->inode->i_mapping, *first * ZSIM_FRAME_PAGES,
				    (last - first + 1) * ZSIM_FRAME_PAGES, true);
		atomic64_inc(&store->unmaps);
	}
}

static void finish_frame(struct zsim_store *store, struct batch *batch, unsigned long index)
{
	struct zsim_frame *frame;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_slot_frame(store, index);
	if (!frame || READ_ONCE(frame->batch) != batch)
		return;

	if (!frame->huge)
		zsim_retract_tables(store->inode->i_mapping, index * ZSIM_FRAME_PAGES);
	zsim_frame_enqueue(store, frame, ZSIM_UNMAPPED);
}

/*
 * The frames are not locked while they are unmapped. A fault maps its frame and
 * then takes it out of any batch, so one that is still in ours has no mapping.
 */
void zsim_unmap_oldest(struct zsim_store *store)
{
	struct batch batch = {};

	claim_oldest(store, &batch);
	unmap_batch(store, &batch);
	for (unsigned int i = 0; i < batch.nr; i++)
		finish_frame(store, &batch, batch.indices[i]);
}

/*
 * For a fault that has brought memory in, and holds no frame's lock. A frame
 * spends the last quarter of its stay unmapped. That quarter builds up as the
 * last of the budget is used, so that no fault has much to do.
 */
void zsim_age(struct zsim_store *store)
{
	s64 wanted = min_t(s64, zsim_queue_bytes(store, ZSIM_MAPPED) / 3,
			   store->budget / 4 - zsim_room(store));

	if (wanted - (s64)zsim_queue_bytes(store, ZSIM_UNMAPPED) >= batch_bytes(store))
		zsim_unmap_oldest(store);
}
