// SPDX-License-Identifier: GPL-2.0
/*
 * How much a fault should bring in.
 *
 * A whole frame saves 511 faults if the guest goes on to use it, and wastes a
 * scan of 2 MiB if not. Frames therefore start with small pages and become
 * huge after a burst of faults. A burst also starts a stream, whose
 * neighbouring frames are huge at once. Every so often a stream has to show
 * another burst, and one that has done so is read ahead.
 */
#include <linux/hash.h>

#include "store.h"

#define BURST_FAULTS	8
/* A burst's faults are this close in time, counted in the store's faults, or in pages. */
#define BURST_GAP	32
#define BURST_REACH	8
/* As many faults as hundreds of sweeps make between two of one's own. */
#define SWEEP_GAP	2048
#define FAULTS_PER_BURST	64
/* A guest's buddy allocator may hand out pairs of frames in falling order. */
#define STREAM_REACH	3

static u64 fault_clock(struct zsim_store *store)
{
	return atomic64_read(&store->huge_faults) + atomic64_read(&store->small_faults) +
	       atomic64_read(&store->minor_faults);
}

static u64 *stream_slot(struct zsim_store *store, u32 index)
{
	return &store->streams[hash_32(index, ZSIM_STREAM_BITS)].word;
}

/* Returns a stream near @index, or one that has had no faults. */
static union zsim_stream find_stream(struct zsim_store *store, u32 index, u16 now)
{
	for (u32 near = index - STREAM_REACH; near != index + STREAM_REACH + 1; near++) {
		union zsim_stream stream = { .word = READ_ONCE(*stream_slot(store, near)) };

		if (stream.faults && stream.index == near &&
		    (u16)(now - stream.last_fault) <= SWEEP_GAP)
			return stream;
	}
	return (union zsim_stream){};
}

static void move_stream(struct zsim_store *store, union zsim_stream old, union zsim_stream new)
{
	if (old.faults)
		WRITE_ONCE(*stream_slot(store, old.index), 0);
	WRITE_ONCE(*stream_slot(store, new.index), new.word);
}

static bool completes_burst(struct zsim_frame *frame, u16 nr, u64 now)
{
	bool in_line = nr != frame->last_page && abs_diff(nr, frame->last_page) <= BURST_REACH;

	if (now - frame->last_fault > (in_line ? SWEEP_GAP : BURST_GAP))
		frame->burst = 0;
	frame->burst++;
	frame->last_fault = now;
	frame->last_page = nr;

	/* The more there is to decode, the surer we want to be. */
	return frame->burst >= BURST_FAULTS + (frame->record ? frame->record->nr_packs / 8 : 0);
}

/* Among many streams, frames could be evicted before their own had used them. */
static bool is_frequent(struct zsim_store *store, union zsim_stream stream, u16 now)
{
	u16 gap = max_t(u16, now - stream.last_fault, ZSIM_GROUP_FRAMES);

	return gap * ZEROSIM_FRAME_SIZE <= store->budget / 32;
}

/* For a fault on page @nr of a locked @frame that is not huge. */
struct zsim_intake zsim_plan_intake(struct zsim_store *store, struct zsim_frame *frame,
				    unsigned int nr)
{
	u64 now = fault_clock(store);
	u32 index = frame->index;
	union zsim_stream stream = find_stream(store, index, now);
	union zsim_stream next = {
		.index = index,
		.thread = current->pid,
		.faults = stream.faults + 1,
		.last_fault = now,
	};
	struct zsim_intake intake = { .huge = true };

	if (!completes_burst(frame, nr, now) && stream.faults % FAULTS_PER_BURST == 0) {
		intake.huge = bitmap_weight(frame->resident, ZSIM_FRAME_PAGES) >=
			      ZSIM_FRAME_PAGES / 2;
		return intake;
	}

	if (stream.faults && index / ZSIM_GROUP_FRAMES != stream.index / ZSIM_GROUP_FRAMES &&
	    is_frequent(store, stream, now)) {
		bool rises = index > stream.index;

		/* Threads that share a stream are still at work far behind its head. */
		if (next.thread == stream.thread)
			intake.drop_behind = rises ? 1 : -1;
		intake.read_ahead = stream.faults >= FAULTS_PER_BURST &&
				    zsim_record_is_small(frame->record);
		/* The stream's next fault will be past the far end of the group. */
		if (intake.read_ahead)
			next.index = round_down(index, ZSIM_GROUP_FRAMES) +
				     (rises ? ZSIM_GROUP_FRAMES - 1 : 0);
	}
	move_stream(store, stream, next);
	return intake;
}
