// SPDX-License-Identifier: GPL-2.0
/* The fault handler. */
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/pfn_t.h>

#include "store.h"

static vm_fault_t fail(struct zsim_store *store, int err)
{
	if (err != -EINTR)
		atomic64_inc(&store->failed_faults);
	return vmf_error(err);
}

static int bound_node(struct vm_area_struct *vma)
{
#ifdef CONFIG_NUMA
	if (vma->vm_policy && vma->vm_policy->mode == MPOL_BIND)
		return first_node(vma->vm_policy->nodes);
#endif
	return NUMA_NO_NODE;
}

static vm_fault_t map_huge(struct vm_fault *vmf, struct zsim_store *store,
			   struct zsim_frame *frame)
{
	vm_fault_t ret;

	if (vmf->flags & FAULT_FLAG_WRITE)
		zsim_frame_set_dirty(store, frame);
	ret = vmf_insert_pfn_pmd(vmf, page_to_pfn_t(frame->huge->pages),
				 !zsim_frame_is_clean(frame));
	/* Only once it is mapped; see zsim_batch_unmap(). */
	zsim_frame_enqueue(store, frame, ZSIM_MAPPED);
	return ret;
}

/* Small pages always count as dirty, since a second fault costs more than their code. */
static vm_fault_t map_small(struct vm_fault *vmf, struct zsim_store *store,
			    struct zsim_frame *frame, struct page *page)
{
	vm_fault_t ret = vmf_insert_pfn_prot(vmf->vma, vmf->address, page_to_pfn(page),
					     vm_get_page_prot(vmf->vma->vm_flags));

	zsim_frame_enqueue(store, frame, ZSIM_MAPPED);
	return ret;
}

static vm_fault_t fault_frame(struct vm_fault *vmf, struct zsim_store *store,
			      struct zsim_intake *intake)
{
	unsigned long index = vmf->pgoff / ZSIM_FRAME_PAGES;
	unsigned int nr = vmf->pgoff % ZSIM_FRAME_PAGES;
	atomic64_t *counter = &store->minor_faults;
	struct zsim_frame *frame;
	struct page *page;
	vm_fault_t ret;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_frame_open(store, index);
	if (!frame)
		return fail(store, -ENOMEM);

	frame->nid = bound_node(vmf->vma);
	if (!frame->huge)
		*intake = zsim_plan_intake(store, frame, nr);
	/* With no huge page to be had, a small one still does the job. */
	if (intake->huge && !zsim_frame_load_huge(store, frame))
		counter = &store->huge_faults;

	page = zsim_frame_page(frame, nr);
	if (!page) {
		page = zsim_frame_load_page(store, frame, nr);
		counter = &store->small_faults;
	}
	if (IS_ERR(page)) {
		/* The frame may be empty; queue it so that reclaim closes it. */
		zsim_frame_enqueue(store, frame, ZSIM_MAPPED);
		return fail(store, PTR_ERR(page));
	}

	ret = frame->huge ? map_huge(vmf, store, frame) : map_small(vmf, store, frame, page);
	atomic64_inc(counter);
	intake->major = counter != &store->minor_faults;
	return ret;
}

/* Maps the frame that is @offset from the one of @vmf, unless it is resident or costly. */
static int read_ahead(struct vm_fault *vmf, struct zsim_store *store, long offset)
{
	unsigned long index = vmf->pgoff / ZSIM_FRAME_PAGES + offset;
	struct vm_fault ahead = {
		.vma = vmf->vma,
		.address = vmf->address + offset * PMD_SIZE,
		.flags = vmf->flags,
		.pmd = vmf->pmd + offset,
	};
	struct zsim_frame *frame;
	int err;

	if (!offset || ahead.address < vmf->vma->vm_start || ahead.address >= vmf->vma->vm_end ||
	    (ahead.address ^ vmf->address) & PUD_MASK)
		return 0;
	err = zsim_make_room(store);
	if (err)
		return err;

	guard(mutex)(zsim_frame_lock(store, index));
	if (zsim_slot_frame(store, index) || !zsim_record_is_small(store->slots[index]))
		return 0;
	frame = zsim_frame_open(store, index);
	if (!frame)
		return -ENOMEM;

	frame->nid = bound_node(vmf->vma);
	err = zsim_frame_load_huge(store, frame);
	if (err) {
		zsim_frame_close(store, frame);
		return err;
	}
	atomic64_inc(&store->huge_faults);
	map_huge(&ahead, store, frame);
	return 0;
}

/*
 * There is no ->huge_fault(): it would not be called for a frame that already
 * has a page table, which is when most frames turn out to deserve a PMD. The
 * first write to a clean frame comes here too, once its PMD has been cleared.
 */
vm_fault_t zsim_fault(struct vm_fault *vmf)
{
	struct zsim_store *store = vmf->vma->vm_private_data;
	unsigned long index = vmf->pgoff / ZSIM_FRAME_PAGES;
	struct zsim_intake intake = {};
	int err = zsim_make_room(store);
	vm_fault_t ret;

	if (err)
		return fail(store, err);

	ret = fault_frame(vmf, store, &intake);
	if (intake.drop_behind)
		zsim_drop_behind(store, index / ZSIM_GROUP_FRAMES, intake.drop_behind);
	for (long i = 0; intake.read_ahead && i < ZSIM_GROUP_FRAMES; i++)
		if (read_ahead(vmf, store, i - index % ZSIM_GROUP_FRAMES))
			break;
	/* If minor faults aged frames, a guest that just fits would never stop taking them. */
	if (intake.major)
		zsim_age(store);
	return ret;
}
