// SPDX-License-Identifier: GPL-2.0
/*
 * The supply of huge pages.
 *
 * A store fills its host with pages that cannot be migrated. After a spell of
 * scattered faults the page allocator may have no huge page left, and a sweep
 * that then takes small ones keeps it that way. So a store never gives back its
 * last huge pages, and when the allocator fails it recycles those for a while.
 * That evicts the small pages in between, which undoes the fragmentation.
 *
 * The records of a spare's last frame and of its next say what little of it
 * must be cleared.
 */
#include <linux/gfp.h>
#include <linux/highmem.h>
#include <linux/slab.h>

#include "store.h"

/* Requests that leave the allocator alone after it has failed. */
#define BACKOFF		64

static long huge_floor(struct zsim_store *store)
{
	s64 resident = store->budget - zsim_stored_bytes(store);

	return resident / 16 / (s64)ZEROSIM_FRAME_SIZE;
}

/* How many spares the store is holding on to, and so cannot count as room. */
long zsim_reserved_spares(struct zsim_store *store)
{
	long spares = READ_ONCE(store->nr_spares);
	long surplus = READ_ONCE(store->nr_huge) - huge_floor(store);

	return spares - clamp(surplus, 0, spares);
}

/* Whether the next huge page should come from an eviction. */
bool zsim_needs_spare(struct zsim_store *store)
{
	if (READ_ONCE(store->nr_spares))
		return false;
	return zsim_queue_bytes(store, ZSIM_SPENT) ||
	       (READ_ONCE(store->huge_backoff) &&
		READ_ONCE(store->nr_huge) >= max(huge_floor(store), 1));
}

static struct zsim_huge *take_spare_on(struct zsim_store *store, int nid)
{
	struct zsim_huge *huge;

	lockdep_assert_held(&store->lock);
	huge = list_first_entry_or_null(&store->spares[nid], struct zsim_huge, link);
	if (huge) {
		list_del(&huge->link);
		store->nr_spares--;
	}
	return huge;
}

/* From @nid, or for NUMA_NO_NODE from any, this processor's first. */
static struct zsim_huge *take_spare(struct zsim_store *store, int nid)
{
	struct zsim_huge *huge = take_spare_on(store, nid == NUMA_NO_NODE ? numa_mem_id() : nid);

	for (int other = 0; !huge && nid == NUMA_NO_NODE && other < nr_node_ids; other++)
		huge = take_spare_on(store, other);
	return huge;
}

/* This may break up a regular span, but only where @next will decode nothing. */
static void clear_stale_pages(struct zsim_huge *huge, const struct zsim_record *next)
{
	DECLARE_BITMAP(stale, ZSIM_FRAME_PAGES);
	unsigned int nr;

	zsim_record_pages(next, stale);
	bitmap_andnot(stale, huge->nonzero, stale, ZSIM_FRAME_PAGES);
	for_each_set_bit(nr, stale, ZSIM_FRAME_PAGES)
		clear_highpage(huge->pages + nr);
}

static struct zsim_huge *alloc_new(int nid)
{
	gfp_t gfp = GFP_ZEROSIM | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN;
	struct zsim_huge *huge __free(kfree) = kzalloc(sizeof(*huge), GFP_KERNEL);

	if (!huge)
		return NULL;
	huge->pages = zsim_alloc_pages(nid, gfp, PMD_ORDER);
	if (!huge->pages)
		return NULL;

	/* KVM takes a reference on the very page that it maps. */
	split_page(huge->pages, PMD_ORDER);
	return_ptr(huge);
}

/* Returns a huge page that is zero wherever @next is, or NULL. */
struct zsim_huge *zsim_huge_alloc(struct zsim_store *store, int nid,
				  const struct zsim_record *next)
{
	struct zsim_huge *huge;
	bool backs_off;

	scoped_guard(spinlock, &store->lock) {
		huge = take_spare(store, nid);
		backs_off = store->huge_backoff;
		store->huge_backoff -= backs_off;
	}
	if (huge)
		clear_stale_pages(huge, next);
	if (huge || backs_off)
		return huge;

	huge = alloc_new(nid);
	guard(spinlock)(&store->lock);
	if (!huge) {
		store->huge_backoff = BACKOFF;
		return NULL;
	}
	atomic_long_add(ZSIM_FRAME_PAGES, &store->resident_pages);
	store->nr_huge++;
	return huge;
}

void zsim_huge_free(struct zsim_store *store, struct zsim_huge *huge)
{
	for (unsigned int nr = 0; nr < ZSIM_FRAME_PAGES; nr++)
		__free_page(huge->pages + nr);
	kfree(huge);

	atomic_long_sub(ZSIM_FRAME_PAGES, &store->resident_pages);
	guard(spinlock)(&store->lock);
	store->nr_huge--;
}

/* Keeps @huge, whose contents are those of @last, for another frame. */
void zsim_add_spare(struct zsim_store *store, struct zsim_huge *huge,
		    const struct zsim_record *last)
{
	zsim_record_pages(last, huge->nonzero);

	guard(spinlock)(&store->lock);
	list_add(&huge->link, &store->spares[page_to_nid(huge->pages)]);
	store->nr_spares++;
}

bool zsim_free_spare(struct zsim_store *store)
{
	struct zsim_huge *huge;

	scoped_guard(spinlock, &store->lock)
		huge = take_spare(store, NUMA_NO_NODE);
	if (huge)
		zsim_huge_free(store, huge);
	return huge;
}
