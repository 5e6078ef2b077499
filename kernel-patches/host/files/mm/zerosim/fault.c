// SPDX-License-Identifier: GPL-2.0
/*
 * The fault handler, and its choice between one page and the whole frame.
 *
 * A whole frame saves 511 faults if the guest goes on to use it, and wastes a
 * scan of 2 MiB if not. Frames therefore start with small pages and become
 * huge after a burst of faults. A burst also starts a stream, whose next few
 * neighbouring frames are huge at once.
 */
#include <linux/hash.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/pfn_t.h>

#include "store.h"

#define BURST_FAULTS	8
/* A burst's faults are this close in time, counted in the store's faults, or in pages. */
#define BURST_GAP	32
#define BURST_REACH	8
/* As many faults as hundreds of sweeps make between two of one's own. */
#define SWEEP_GAP	2048
#define STREAM_CREDIT	64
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

/* Ends any stream near @index, and returns its credit. */
static unsigned int take_stream(struct zsim_store *store, u32 index, u16 now)
{
	for (u32 near = index - STREAM_REACH; near != index + STREAM_REACH + 1; near++) {
		union zsim_stream stream = { .word = READ_ONCE(*stream_slot(store, near)) };

		if (stream.credit && stream.index == near &&
		    (u16)(now - stream.last_fault) <= SWEEP_GAP) {
			WRITE_ONCE(*stream_slot(store, near), 0);
			return stream.credit;
		}
	}
	return 0;
}

static void put_stream(struct zsim_store *store, u32 index, u16 credit, u16 now)
{
	union zsim_stream stream = { .index = index, .credit = credit, .last_fault = now };

	WRITE_ONCE(*stream_slot(store, index), stream.word);
}

static void note_fault(struct zsim_frame *frame, u16 nr, u64 now)
{
	bool in_line = nr != frame->last_page && abs_diff(nr, frame->last_page) <= BURST_REACH;

	if (now - frame->last_fault > (in_line ? SWEEP_GAP : BURST_GAP))
		frame->burst = 0;
	frame->burst++;
	frame->last_fault = now;
	frame->last_page = nr;
}

static bool deserves_huge_page(struct zsim_store *store, struct zsim_frame *frame,
			       unsigned int nr)
{
	/* The more there is to decode, the surer we want to be. */
	unsigned int needed = BURST_FAULTS + (frame->record ? frame->record->nr_packs / 8 : 0);
	u64 now = fault_clock(store);
	unsigned int credit = take_stream(store, frame->index, now);

	note_fault(frame, nr, now);
	if (frame->burst >= needed)
		put_stream(store, frame->index, STREAM_CREDIT, now);
	else if (credit)
		put_stream(store, frame->index, credit - 1, now);
	else
		return bitmap_weight(frame->resident, ZSIM_FRAME_PAGES) >= ZSIM_FRAME_PAGES / 2;
	return true;
}

static vm_fault_t fail(struct zsim_store *store, int err)
{
	if (err != -EINTR)
		atomic64_inc(&store->failed_faults);
	return vmf_error(err);
}

static vm_fault_t map_frame(struct vm_fault *vmf, struct zsim_store *store,
			    struct zsim_frame *frame, bool *grew)
{
	unsigned int nr = vmf->pgoff % ZSIM_FRAME_PAGES;
	atomic64_t *counter = &store->minor_faults;
	struct page *page;

	/* With no huge page to be had, a small one still does the job. */
	if (!frame->huge && deserves_huge_page(store, frame, nr) &&
	    !zsim_frame_load_huge(store, frame))
		counter = &store->huge_faults;

	page = zsim_frame_page(frame, nr);
	if (!page) {
		page = zsim_frame_load_page(store, frame, nr);
		counter = &store->small_faults;
	}
	if (IS_ERR(page))
		return fail(store, PTR_ERR(page));

	atomic64_inc(counter);
	*grew = counter != &store->minor_faults;
	/* Small pages always count as dirty, since a second fault costs more than their code. */
	if (!frame->huge)
		return vmf_insert_pfn_prot(vmf->vma, vmf->address, page_to_pfn(page),
					   vm_get_page_prot(vmf->vma->vm_flags));

	if (vmf->flags & FAULT_FLAG_WRITE)
		zsim_frame_set_dirty(store, frame);
	return vmf_insert_pfn_pmd(vmf, page_to_pfn_t(frame->huge), !zsim_frame_is_clean(frame));
}

static int bound_node(struct vm_area_struct *vma)
{
#ifdef CONFIG_NUMA
	if (vma->vm_policy && vma->vm_policy->mode == MPOL_BIND)
		return first_node(vma->vm_policy->nodes);
#endif
	return NUMA_NO_NODE;
}

static vm_fault_t fault_frame(struct vm_fault *vmf, struct zsim_store *store, bool *grew)
{
	unsigned long index = vmf->pgoff / ZSIM_FRAME_PAGES;
	struct zsim_frame *frame;
	vm_fault_t ret;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_frame_open(store, index);
	if (!frame)
		return fail(store, -ENOMEM);

	frame->nid = bound_node(vmf->vma);
	ret = map_frame(vmf, store, frame, grew);
	/* Only once it is mapped; see zsim_unmap_oldest(). */
	zsim_frame_enqueue(store, frame, ZSIM_MAPPED);
	return ret;
}

/*
 * There is no ->huge_fault(): it would not be called for a frame that already
 * has a page table, which is when most frames turn out to deserve a PMD. The
 * first write to a clean frame comes here too, once its PMD has been cleared.
 */
vm_fault_t zsim_fault(struct vm_fault *vmf)
{
	struct zsim_store *store = vmf->vma->vm_private_data;
	int err = zsim_make_room(store);
	bool grew = false;
	vm_fault_t ret;

	if (err)
		return fail(store, err);

	ret = fault_frame(vmf, store, &grew);
	/* If minor faults aged frames, a guest that just fits would never stop taking them. */
	if (grew)
		zsim_age(store);
	return ret;
}
