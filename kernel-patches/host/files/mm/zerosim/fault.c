// SPDX-License-Identifier: GPL-2.0
/*
 * The fault handler, and its choice between one page and the whole frame.
 *
 * A whole frame saves 511 faults if the guest goes on to use it, and wastes a
 * scan of 2 MiB if not. Frames therefore start with small pages and become
 * huge after a burst of faults. A burst also starts a stream, whose next few
 * neighbouring frames are huge at once.
 */
#include <linux/mm.h>
#include <linux/pfn_t.h>

#include "store.h"

#define BURST_FAULTS	8
/* Faults elsewhere, by other vCPUs, that do not interrupt a burst. */
#define BURST_GAP	32
#define STREAM_CREDIT	64
/* A guest's buddy allocator may hand out pairs of frames in falling order. */
#define STREAM_REACH	3

static struct zsim_stream *find_stream(struct zsim_store *store, unsigned long index)
{
	struct zsim_stream *stream;

	for (stream = store->streams; stream < store->streams + ZSIM_STREAMS; stream++)
		if (stream->credit && abs_diff(stream->index, index) <= STREAM_REACH)
			return stream;
	return NULL;
}

static bool deserves_huge_page(struct zsim_store *store, struct zsim_frame *frame)
{
	unsigned int resident = bitmap_weight(frame->resident, ZSIM_FRAME_PAGES);
	/* The more there is to decode, the surer we want to be. */
	unsigned int needed = BURST_FAULTS + (frame->record ? frame->record->nr_packs / 8 : 0);
	struct zsim_stream *stream;
	u64 now;

	guard(spinlock)(&store->lock);
	now = store->stats.small_faults + store->stats.minor_faults;
	frame->burst = now - frame->last_fault <= BURST_GAP ? frame->burst + 1 : 1;
	frame->last_fault = now;

	stream = find_stream(store, frame->index);
	if (frame->burst >= needed) {
		stream = stream ?: &store->streams[store->next_stream++ % ZSIM_STREAMS];
		*stream = (struct zsim_stream){ frame->index, STREAM_CREDIT };
		return true;
	}
	if (stream) {
		stream->index = frame->index;
		stream->credit--;
		return true;
	}
	return resident >= ZSIM_FRAME_PAGES / 2;
}

static void count(struct zsim_store *store, u64 *counter)
{
	guard(spinlock)(&store->lock);
	++*counter;
}

static vm_fault_t fail(struct zsim_store *store, int err)
{
	if (err != -EINTR)
		count(store, &store->stats.failed_faults);
	return vmf_error(err);
}

static vm_fault_t fault_frame(struct vm_fault *vmf, struct zsim_store *store,
			      struct zsim_frame *frame)
{
	unsigned int nr = vmf->pgoff % ZSIM_FRAME_PAGES;
	u64 *counter = &store->stats.minor_faults;
	struct page *page;

	/* With no huge page to be had, a small one still does the job. */
	if (!frame->huge && deserves_huge_page(store, frame) &&
	    !zsim_frame_load_huge(store, frame))
		counter = &store->stats.huge_faults;

	page = zsim_frame_page(frame, nr);
	if (!page) {
		page = zsim_frame_load_page(store, frame, nr);
		counter = &store->stats.small_faults;
	}
	zsim_frame_enqueue(store, frame, ZSIM_MAPPED);
	if (IS_ERR(page))
		return fail(store, PTR_ERR(page));

	count(store, counter);
	if (frame->huge)
		return vmf_insert_pfn_pmd(vmf, page_to_pfn_t(frame->huge),
					  vmf->flags & FAULT_FLAG_WRITE);
	return vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(page));
}

/*
 * There is no ->huge_fault(): it would not be called for a frame that already
 * has a page table, which is when most frames turn out to deserve a PMD.
 */
vm_fault_t zsim_fault(struct vm_fault *vmf)
{
	struct zsim_store *store = vmf->vma->vm_private_data;
	unsigned long index = vmf->pgoff / ZSIM_FRAME_PAGES;
	struct zsim_frame *frame;
	int err;

	err = zsim_make_room(store);
	if (err)
		return fail(store, err);

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_frame_open(store, index);
	return frame ? fault_frame(vmf, store, frame) : fail(store, -ENOMEM);
}
