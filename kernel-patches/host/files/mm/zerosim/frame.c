// SPDX-License-Identifier: GPL-2.0
/*
 * Moving one frame between its record and memory. Callers hold its lock.
 */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/slab.h>

#include "store.h"

/* Mapping small pages takes a table in the host, one in KVM, and some slab. */
#define SMALL_FRAME_OVERHEAD	(2 * PAGE_SIZE + SZ_512)

static void free_small_pages(struct zsim_store *store, struct zsim_frame *frame)
{
	struct page *page, *next;

	list_for_each_entry_safe(page, next, &frame->small, lru) {
		list_del(&page->lru);
		set_page_private(page, 0);
		__free_page(page);
		atomic_long_dec(&store->resident_pages);
	}
}

/* Returns the frame at @index, making one with no resident page if needed. */
struct zsim_frame *zsim_frame_open(struct zsim_store *store, unsigned long index)
{
	struct zsim_frame *frame = zsim_slot_frame(store, index);

	if (frame)
		return frame;

	frame = kzalloc(sizeof(*frame), GFP_KERNEL);
	if (!frame)
		return NULL;
	frame->index = index;
	frame->record = store->slots[index];
	INIT_LIST_HEAD(&frame->small);
	INIT_LIST_HEAD(&frame->link);
	store->slots[index] = (void *)frame + ZSIM_SLOT_FRAME;
	return frame;
}

/* Drops the resident pages, which must be unmapped, and keeps the record. */
void zsim_frame_close(struct zsim_store *store, struct zsim_frame *frame)
{
	scoped_guard(spinlock, &store->lock) {
		list_del(&frame->link);
		store->queues[frame->age].bytes -= frame->charge;
	}
	if (frame->huge)
		zsim_huge_free(store, frame->huge);
	free_small_pages(store, frame);
	store->slots[frame->index] = frame->record;
	kfree(frame);
}

/* Makes @frame the youngest of its @age, and charges it afresh. */
void zsim_frame_enqueue(struct zsim_store *store, struct zsim_frame *frame,
			enum zsim_age age)
{
	u32 charge = ZEROSIM_FRAME_SIZE;

	if (!frame->huge)
		charge = bitmap_weight(frame->resident, ZSIM_FRAME_PAGES) * PAGE_SIZE +
			 SMALL_FRAME_OVERHEAD;

	guard(spinlock)(&store->lock);
	list_move_tail(&frame->link, &store->queues[age].frames);
	store->queues[frame->age].bytes -= frame->charge;
	frame->age = age;
	frame->charge = charge;
	frame->batch = NULL;
	store->queues[age].bytes += charge;
}

/* Returns page @nr of @frame, or NULL if it is not resident. */
struct page *zsim_frame_page(struct zsim_frame *frame, unsigned int nr)
{
	struct page *page;

	if (!test_bit(nr, frame->resident))
		return NULL;
	if (frame->huge)
		return frame->huge->pages + nr;

	list_for_each_entry(page, &frame->small, lru)
		if (page_private(page) == nr)
			break;
	return page;
}

struct page *zsim_frame_load_page(struct zsim_store *store,
				  struct zsim_frame *frame, unsigned int nr)
{
	gfp_t zero = zsim_record_has_page(frame->record, nr) ? 0 : __GFP_ZERO;
	struct page *page = zsim_alloc_pages(frame->nid, GFP_ZEROSIM | zero, 0);
	int err;

	if (!page)
		return ERR_PTR(-ENOMEM);

	err = zsim_record_read(&store->archive, frame->record, nr, nr + 1,
			       page_address(page), NULL);
	if (err) {
		__free_page(page);
		return ERR_PTR(err);
	}

	set_page_private(page, nr);
	list_add(&page->lru, &frame->small);
	__set_bit(nr, frame->resident);
	atomic_long_inc(&store->resident_pages);
	if (!frame->record)
		atomic64_inc(&store->fresh_pages);
	return page;
}

static void note_return(struct zsim_store *store, struct zsim_record *record)
{
	u32 distance = atomic64_read(&store->huge_faults) - record->evicted_at;

	if (distance > store->budget / ZEROSIM_FRAME_SIZE)
		record->quick_returns = 0;
	else if (record->quick_returns < ZSIM_RETURNS_TO_STAY)
		record->quick_returns++;
}

/* Makes the whole frame resident in a huge page, or leaves it as it was. */
int zsim_frame_load_huge(struct zsim_store *store, struct zsim_frame *frame)
{
	struct zsim_huge *huge = zsim_huge_alloc(store, frame->nid, frame->record);
	bool had_pages = !list_empty(&frame->small);
	struct page *page;
	int err;

	if (!huge)
		return -ENOMEM;

	err = zsim_record_read(&store->archive, frame->record, 0, ZSIM_FRAME_PAGES,
			       page_address(huge->pages), huge->regular);
	if (err) {
		zsim_huge_free(store, huge);
		return err;
	}

	if (had_pages)
		zsim_frame_unmap(store, frame);
	list_for_each_entry(page, &frame->small, lru)
		copy_highpage(huge->pages + page_private(page), page);
	free_small_pages(store, frame);

	if (!frame->record)
		atomic64_add(ZSIM_FRAME_PAGES - bitmap_weight(frame->resident, ZSIM_FRAME_PAGES),
			     &store->fresh_pages);
	frame->huge = huge;
	bitmap_fill(frame->resident, ZSIM_FRAME_PAGES);
	if (had_pages || !zsim_record_is_small(frame->record))
		zsim_frame_set_dirty(store, frame);
	else if (frame->record)
		note_return(store, frame->record);
	return 0;
}

/* For a huge frame, before it is mapped writable. */
void zsim_frame_set_dirty(struct zsim_store *store, struct zsim_frame *frame)
{
	zsim_record_free(&store->archive, frame->record);
	frame->record = NULL;
	bitmap_zero(frame->huge->regular, ZSIM_FRAME_PAGES);
}

/* Removes every mapping of @frame, and the page tables that held them. */
void zsim_frame_unmap(struct zsim_store *store, struct zsim_frame *frame)
{
	struct address_space *mapping = store->inode->i_mapping;
	pgoff_t pgoff = frame->index * ZSIM_FRAME_PAGES;

	unmap_mapping_pages(mapping, pgoff, ZSIM_FRAME_PAGES, true);
	if (!frame->huge)
		zsim_retract_tables(mapping, pgoff);
}

static void *small_page_address(void *frame, unsigned int nr)
{
	return page_address(zsim_frame_page(frame, nr));
}

/* KVM holds pages of a nested guest, and may write to them after they are unmapped. */
static bool is_held_elsewhere(struct zsim_huge *huge)
{
	for (unsigned int nr = 0; nr < ZSIM_FRAME_PAGES; nr++)
		if (page_ref_count(huge->pages + nr) > 1)
			return true;
	return false;
}

/* For an unmapped frame whose record is up to date. */
static void retire(struct zsim_store *store, struct zsim_frame *frame)
{
	if (frame->record)
		frame->record->evicted_at = atomic64_read(&store->huge_faults);
	if (frame->huge && !is_held_elsewhere(frame->huge)) {
		zsim_add_spare(store, frame->huge, frame->record);
		frame->huge = NULL;
	}
	zsim_frame_close(store, frame);
}

/* Writes an unmapped frame to its record and frees it, or leaves it as it was. */
int zsim_frame_evict(struct zsim_store *store, struct zsim_frame *frame)
{
	const struct zsim_update update = {
		.pages = frame->resident,
		.address = frame->huge ? NULL : small_page_address,
		.source = frame->huge ? page_address(frame->huge->pages) : frame,
	};
	int err = 0;

	if (!zsim_frame_is_clean(frame))
		err = zsim_record_update(&store->archive, &frame->record, &update);
	if (!err)
		retire(store, frame);
	return err;
}

/* Evicts a spent frame if there is nothing to encode. Otherwise it waits like any other. */
void zsim_frame_drop(struct zsim_store *store, struct zsim_frame *frame)
{
	if (zsim_frame_is_clean(frame) ||
	    zsim_archive_take_zeros(&store->archive, page_address(frame->huge->pages)))
		retire(store, frame);
	else
		zsim_frame_enqueue(store, frame, ZSIM_UNMAPPED);
}

/* Makes the frame at @index read as zeros, and frees all that it held. */
void zsim_frame_discard(struct zsim_store *store, unsigned long index)
{
	struct zsim_frame *frame = zsim_slot_frame(store, index);

	if (frame) {
		zsim_frame_unmap(store, frame);
		zsim_frame_close(store, frame);
	}
	zsim_record_free(&store->archive, store->slots[index]);
	store->slots[index] = NULL;
}
