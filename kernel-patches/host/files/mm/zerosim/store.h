/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ZEROSIM_STORE_H
#define _MM_ZEROSIM_STORE_H

#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "record.h"

#define ZSIM_FRAME_LOCKS	256
#define ZSIM_INDEX_BITS		const_ilog2(ZEROSIM_MAX_SIZE / ZEROSIM_FRAME_SIZE)
#define ZSIM_STREAM_BITS	12
#define ZSIM_BATCH_FRAMES	32
/* Frames are read ahead in aligned groups, since a stream may rise or fall. */
#define ZSIM_GROUP_FRAMES	8U
/* One quick return shows no loop: a sweep that turns back makes many. */
#define ZSIM_RETURNS_TO_STAY	2

/* Resident pages come and go, so keep them away from long-lived allocations. */
#define GFP_ZEROSIM	(GFP_KERNEL | __GFP_RECLAIMABLE)

/* For a frame that is bound to node @nid, or to NUMA_NO_NODE. */
static inline struct page *zsim_alloc_pages(int nid, gfp_t gfp, unsigned int order)
{
	return nid == NUMA_NO_NODE ? alloc_pages(gfp, order) :
				     alloc_pages_node(nid, gfp | __GFP_THISNODE, order);
}

/*
 * A frame is mapped, then unmapped, then evicted, oldest first. A fault while
 * it is unmapped shows that it is in use and starts it over; nothing depends on
 * accessed bits, which not every processor has in nested tables.
 *
 * A frame that a stream has finished with may be spent instead: unmapped, and
 * the first to give up its huge page. See zsim_drop_behind().
 */
enum zsim_age { ZSIM_MAPPED, ZSIM_UNMAPPED, ZSIM_SPENT, ZSIM_NR_AGES };

struct zsim_queue {
	struct list_head frames;
	u64 bytes;
};

/* The memory of a whole frame, as pages that are split but lie together. */
struct zsim_huge {
	struct page *pages;
	DECLARE_BITMAP(regular, ZSIM_FRAME_PAGES);	/* see stride.h */
	/* For a spare: */
	DECLARE_BITMAP(nonzero, ZSIM_FRAME_PAGES);
	struct list_head link;
};

/*
 * A frame with resident pages: either all of them in @huge, or @small ones. A
 * huge frame that still has its @record is clean, and is mapped read-only.
 */
struct zsim_frame {
	unsigned long index;
	int nid;			/* that the last fault's mapping is bound to */
	struct zsim_huge *huge;
	struct list_head small;		/* by page->lru, numbered by page->private */
	DECLARE_BITMAP(resident, ZSIM_FRAME_PAGES);
	struct zsim_record *record;	/* valid for pages that are not resident */

	struct list_head link;
	enum zsim_age age;
	u32 charge;			/* its share of its queue's bytes */
	const struct zsim_batch *batch;	/* that is unmapping it, if no fault came since */

	u16 burst;			/* faults in quick succession, or in a line */
	u16 last_page;
	u64 last_fault;
};

/* Frames that are to be unmapped together, and will then have @next_age. */
struct zsim_batch {
	enum zsim_age next_age;
	unsigned int nr;
	unsigned long indices[ZSIM_BATCH_FRAMES];
};

/* A sweep through memory that has earned whole frames. */
union zsim_stream {
	struct {
		u32 index:ZSIM_INDEX_BITS;
		u32 thread:32 - ZSIM_INDEX_BITS;	/* of the last fault, in part */
		u16 faults;
		u16 last_fault;
	};
	u64 word;
};

/* What a fault brings in. */
struct zsim_intake {
	bool major;		/* its own page was not resident */
	bool huge;
	bool read_ahead;
	int drop_behind;	/* the stream's direction, 1 or -1, or 0 for no */
};

/*
 * Lock order: mmap_lock, one frame lock, then i_mmap_rwsem or a desk, then
 * @lock. A frame's lock covers its slot, its record and its mappings.
 */
struct zsim_store {
	struct kref ref;
	struct inode *inode;		/* whose mapping all windows share */
	u64 budget;

	unsigned long nr_frames;
	void **slots;			/* a record, or a tagged zsim_frame */
	unsigned long *swept_groups;	/* whose zeros have been spent once */
	struct mutex frame_locks[ZSIM_FRAME_LOCKS];	/* hashed by index */
	struct zsim_archive archive;
	struct work_struct reclaim_work;
	struct shrinker *shrinker;
	atomic_long_t resident_pages;
	atomic64_t huge_faults, small_faults, minor_faults, failed_faults;
	atomic64_t unmaps, fresh_pages;
	union zsim_stream streams[1 << ZSIM_STREAM_BITS];	/* hashed by index; racy */

	spinlock_t lock;		/* covers everything below */
	struct zsim_queue queues[ZSIM_NR_AGES];
	long nr_spares;
	long nr_huge;			/* spare or in a frame */
	unsigned int huge_backoff;
	u64 stored_peak, spilled_peak;
	struct list_head spares[];	/* by node: huge pages that no frame has */
};

#define ZSIM_SLOT_FRAME	1UL

static inline struct zsim_frame *zsim_slot_frame(struct zsim_store *store,
						 unsigned long index)
{
	unsigned long slot = (unsigned long)store->slots[index];

	return slot & ZSIM_SLOT_FRAME ? (void *)(slot - ZSIM_SLOT_FRAME) : NULL;
}

static inline bool zsim_frame_is_clean(const struct zsim_frame *frame)
{
	return frame->huge && frame->record;
}

static inline struct mutex *zsim_frame_lock(struct zsim_store *store,
					    unsigned long index)
{
	return &store->frame_locks[index % ZSIM_FRAME_LOCKS];
}

static inline u64 zsim_stored_bytes(struct zsim_store *store)
{
	return zsim_archive_bytes(&store->archive) +
	       store->nr_frames * sizeof(*store->slots) +
	       bitmap_size(store->nr_frames / ZSIM_GROUP_FRAMES);
}

static inline u64 zsim_queue_bytes(struct zsim_store *store, enum zsim_age age)
{
	return READ_ONCE(store->queues[age].bytes);
}

static inline u64 zsim_queued_bytes(struct zsim_store *store)
{
	return zsim_queue_bytes(store, ZSIM_MAPPED) + zsim_queue_bytes(store, ZSIM_UNMAPPED) +
	       zsim_queue_bytes(store, ZSIM_SPENT);
}

/* age.c */
void zsim_unmap_oldest(struct zsim_store *store);
void zsim_age(struct zsim_store *store);
void zsim_drop_behind(struct zsim_store *store, unsigned long group, int direction);

/* batch.c */
bool zsim_batch_claim(struct zsim_store *store, struct zsim_batch *batch,
		      struct zsim_frame *frame);
void zsim_batch_unmap(struct zsim_store *store, struct zsim_batch *batch);

/* store.c */
struct zsim_store *zsim_store_create(const struct zerosim_config *config,
				     struct inode *inode);
void zsim_store_put(struct zsim_store *store);
void zsim_store_stats(struct zsim_store *store, struct zerosim_stats *stats);

/* stream.c */
struct zsim_intake zsim_plan_intake(struct zsim_store *store, struct zsim_frame *frame,
				    unsigned int nr);

/* frame.c */
struct zsim_frame *zsim_frame_open(struct zsim_store *store, unsigned long index);
void zsim_frame_close(struct zsim_store *store, struct zsim_frame *frame);
void zsim_frame_enqueue(struct zsim_store *store, struct zsim_frame *frame,
			enum zsim_age age);
struct page *zsim_frame_page(struct zsim_frame *frame, unsigned int nr);
struct page *zsim_frame_load_page(struct zsim_store *store,
				  struct zsim_frame *frame, unsigned int nr);
int zsim_frame_load_huge(struct zsim_store *store, struct zsim_frame *frame);
void zsim_frame_set_dirty(struct zsim_store *store, struct zsim_frame *frame);
void zsim_frame_unmap(struct zsim_store *store, struct zsim_frame *frame);
int zsim_frame_evict(struct zsim_store *store, struct zsim_frame *frame);
void zsim_frame_drop(struct zsim_store *store, struct zsim_frame *frame);
void zsim_frame_discard(struct zsim_store *store, unsigned long index);

/* huge.c */
struct zsim_huge *zsim_huge_alloc(struct zsim_store *store, int nid,
				  const struct zsim_record *next);
void zsim_huge_free(struct zsim_store *store, struct zsim_huge *huge);
void zsim_add_spare(struct zsim_store *store, struct zsim_huge *huge,
		    const struct zsim_record *last);
bool zsim_free_spare(struct zsim_store *store);
long zsim_reserved_spares(struct zsim_store *store);
bool zsim_needs_spare(struct zsim_store *store);

/* image.c */
long zsim_save_frame(struct zsim_store *store, struct zerosim_image __user *arg);
long zsim_load_frame(struct zsim_store *store, struct zerosim_image __user *arg);

/* pgtable.c */
void zsim_retract_tables(struct address_space *mapping, pgoff_t pgoff);

/* reclaim.c */
s64 zsim_room(struct zsim_store *store);
int zsim_make_room(struct zsim_store *store);
int zsim_reclaim_init(struct zsim_store *store);
void zsim_reclaim_stop(struct zsim_store *store);

/* fault.c */
vm_fault_t zsim_fault(struct vm_fault *vmf);

#endif /* _MM_ZEROSIM_STORE_H */
