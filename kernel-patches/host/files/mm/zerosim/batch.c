// SPDX-License-Identifier: GPL-2.0
/*
 * Each unmapping makes KVM flush every vCPU's TLB and retry the faults that are
 * in flight, so neighbouring frames are unmapped together.
 */
#include <linux/fs.h>
#include <linux/sort.h>

#include "store.h"

bool zsim_batch_claim(struct zsim_store *store, struct zsim_batch *batch,
		      struct zsim_frame *frame)
{
	lockdep_assert_held(&store->lock);
	if (frame->batch)
		return false;
	frame->batch = batch;
	batch->indices[batch->nr++] = frame->index;
	return true;
}

static int compare_indices(const void *a, const void *b)
{
	return *(const long *)a - *(const long *)b;
}

static void unmap_runs(struct zsim_store *store, struct zsim_batch *batch)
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

static void finish_frame(struct zsim_store *store, struct zsim_batch *batch, unsigned long index)
{
	struct zsim_frame *frame;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_slot_frame(store, index);
	if (!frame || READ_ONCE(frame->batch) != batch)
		return;

	if (!frame->huge)
		zsim_retract_tables(store->inode->i_mapping, index * ZSIM_FRAME_PAGES);
	zsim_frame_enqueue(store, frame, batch->next_age);
}

/*
 * The frames are not locked while they are unmapped. A fault maps its frame and
 * then takes it out of any batch, so one that is still in ours has no mapping.
 */
void zsim_batch_unmap(struct zsim_store *store, struct zsim_batch *batch)
{
	unmap_runs(store, batch);
	for (unsigned int i = 0; i < batch->nr; i++)
		finish_frame(store, batch, batch->indices[i]);
}
