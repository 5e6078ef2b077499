// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing the frames to unmap: the oldest, so that a fault can show which are
 * in use, and those that a stream has left behind.
 */
#include <linux/mm.h>

#include "codec.h"
#include "store.h"

static s64 batch_bytes(struct zsim_store *store)
{
	return clamp(zsim_queued_bytes(store) / 32, ZEROSIM_FRAME_SIZE,
		     ZSIM_BATCH_FRAMES * ZEROSIM_FRAME_SIZE);
}

static void claim_oldest(struct zsim_store *store, struct zsim_batch *batch)
{
	s64 wanted = batch_bytes(store);
	struct zsim_frame *frame;

	guard(spinlock)(&store->lock);
	list_for_each_entry(frame, &store->queues[ZSIM_MAPPED].frames, link) {
		if (zsim_batch_claim(store, batch, frame))
			wanted -= frame->charge;
		if (wanted <= 0 || batch->nr == ZSIM_BATCH_FRAMES)
			break;
	}
}

void zsim_unmap_oldest(struct zsim_store *store)
{
	struct zsim_batch batch = { .next_age = ZSIM_UNMAPPED };

	claim_oldest(store, &batch);
	zsim_batch_unmap(store, &batch);
}

/* How far the store is into the last quarter of its budget, or of the host's huge pages. */
static s64 pressure(struct zsim_store *store)
{
	s64 room = READ_ONCE(store->huge_backoff) ? 0 : zsim_room(store);

	return store->budget / 4 - room;
}

/*
 * For a fault that has brought memory in, and holds no frame's lock. A frame
 * spends the last quarter of its stay unmapped. That quarter builds up as the
 * last of the budget is used, so that no fault has much to do.
 */
void zsim_age(struct zsim_store *store)
{
	s64 wanted = min_t(s64, zsim_queue_bytes(store, ZSIM_MAPPED) / 3, pressure(store));

	if (wanted - (s64)zsim_queue_bytes(store, ZSIM_UNMAPPED) >= batch_bytes(store))
		zsim_unmap_oldest(store);
}

static bool starts_with_zeros(struct zsim_store *store, unsigned long index)
{
	struct zsim_frame *frame;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_slot_frame(store, index);
	return frame && frame->huge && zsim_is_zero(page_address(frame->huge->pages), 1);
}

static bool is_dirty(const struct zsim_frame *frame)
{
	return !zsim_frame_is_clean(frame);
}

static bool is_passing(const struct zsim_frame *frame)
{
	return zsim_frame_is_clean(frame) && frame->record->quick_returns < ZSIM_RETURNS_TO_STAY;
}

static void spend_group(struct zsim_store *store, unsigned long group,
			bool (*is_spent)(const struct zsim_frame *frame))
{
	struct zsim_batch batch = { .next_age = ZSIM_SPENT };

	for (unsigned int i = 0; i < ZSIM_GROUP_FRAMES; i++) {
		unsigned long index = group * ZSIM_GROUP_FRAMES + i;
		struct zsim_frame *frame;

		guard(mutex)(zsim_frame_lock(store, index));
		frame = zsim_slot_frame(store, index);
		if (!frame || !frame->huge || frame->age != ZSIM_MAPPED || !is_spent(frame))
			continue;

		guard(spinlock)(&store->lock);
		zsim_batch_claim(store, &batch, frame);
	}
	zsim_batch_unmap(store, &batch);
}

/*
 * Lets a stream that has entered @group reuse the huge pages behind it, so that
 * it neither clears new ones nor evicts what is costly to encode.
 */
void zsim_drop_behind(struct zsim_store *store, unsigned long group, int direction)
{
	unsigned long nr_groups = store->nr_frames / ZSIM_GROUP_FRAMES;

	/* A reader that outruns the budget would leave nothing for its next round. */
	group -= direction;
	if (group < nr_groups && pressure(store) > 0)
		spend_group(store, group, is_passing);

	/*
	 * A writer gets longer to put data into what it has cleared. Zeros go only
	 * once, so that a guest which fits stops faulting. Sparse data that is taken
	 * for them merely ages early, which leaves room for frames that hold more.
	 */
	group -= direction;
	if (group < nr_groups && !test_and_set_bit(group, store->swept_groups) &&
	    starts_with_zeros(store, group * ZSIM_GROUP_FRAMES))
		spend_group(store, group, is_dirty);
}
