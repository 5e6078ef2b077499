// SPDX-License-Identifier: GPL-2.0
/* The lifetime and the counters of a store. */
#include <linux/fs.h>
#include <linux/slab.h>

#include "store.h"

/* Takes over the reference to @inode if it succeeds. */
struct zsim_store *zsim_store_create(const struct zerosim_config *config,
				     struct inode *inode)
{
	struct zsim_store *store;
	int i, err = -ENOMEM;

	store = kvzalloc(struct_size(store, spares, nr_node_ids), GFP_KERNEL);
	if (!store)
		return ERR_PTR(err);

	store->nr_frames = config->size / ZEROSIM_FRAME_SIZE;
	store->slots = kvcalloc(store->nr_frames, sizeof(*store->slots), GFP_KERNEL);
	store->swept_groups = kvcalloc(BITS_TO_LONGS(store->nr_frames / ZSIM_GROUP_FRAMES),
				       sizeof(long), GFP_KERNEL);
	if (!store->slots || !store->swept_groups)
		goto free_store;
	err = zsim_archive_init(&store->archive, config);
	if (err)
		goto free_store;

	kref_init(&store->ref);
	store->inode = inode;
	store->budget = config->budget;
	for (i = 0; i < ZSIM_FRAME_LOCKS; i++)
		mutex_init(&store->frame_locks[i]);
	spin_lock_init(&store->lock);
	for (i = 0; i < ZSIM_NR_AGES; i++)
		INIT_LIST_HEAD(&store->queues[i].frames);
	for (i = 0; i < nr_node_ids; i++)
		INIT_LIST_HEAD(&store->spares[i]);
	store->stored_peak = zsim_stored_bytes(store);

	err = zsim_reclaim_init(store);
	if (!err)
		return store;

	zsim_archive_destroy(&store->archive);
free_store:
	kvfree(store->swept_groups);
	kvfree(store->slots);
	kvfree(store);
	return ERR_PTR(err);
}

static void zsim_store_release(struct kref *ref)
{
	struct zsim_store *store = container_of(ref, struct zsim_store, ref);
	unsigned long index;

	zsim_reclaim_stop(store);
	for (index = 0; index < store->nr_frames; index++) {
		struct zsim_frame *frame = zsim_slot_frame(store, index);

		if (frame)
			zsim_frame_close(store, frame);
		if (frame || store->slots[index] || index % SZ_64K == 0) {
			zsim_record_free(&store->archive, store->slots[index]);
			cond_resched();
		}
	}
	while (zsim_free_spare(store))
		cond_resched();
	WARN_ON(atomic_long_read(&store->resident_pages));

	zsim_archive_destroy(&store->archive);
	iput(store->inode);
	kvfree(store->swept_groups);
	kvfree(store->slots);
	kvfree(store);
}

void zsim_store_put(struct zsim_store *store)
{
	kref_put(&store->ref, zsim_store_release);
}

void zsim_store_stats(struct zsim_store *store, struct zerosim_stats *stats)
{
	struct zsim_archive *ar = &store->archive;

	*stats = (struct zerosim_stats){};
	stats->resident_bytes = atomic_long_read(&store->resident_pages) << PAGE_SHIFT;
	stats->stored_bytes = zsim_stored_bytes(store);
	stats->spilled_bytes = ztier_spilled_bytes(&ar->tier);
	scoped_guard(spinlock, &store->lock) {
		stats->stored_bytes_peak = max(store->stored_peak, stats->stored_bytes);
		stats->spilled_bytes_peak = max(store->spilled_peak, stats->spilled_bytes);
	}
	stats->huge_faults = atomic64_read(&store->huge_faults);
	stats->small_faults = atomic64_read(&store->small_faults);
	stats->minor_faults = atomic64_read(&store->minor_faults);
	stats->failed_faults = atomic64_read(&store->failed_faults);
	stats->unmaps = atomic64_read(&store->unmaps);
	stats->fresh_bytes = atomic64_read(&store->fresh_pages) << PAGE_SHIFT;
	stats->evicted_pages = atomic64_read(&ar->evicted_pages);
	stats->zero_pages = atomic64_read(&ar->zero_pages);
	stats->raw_pages = atomic64_read(&ar->raw_pages);
	stats->encoded_bytes = atomic64_read(&ar->encoded_bytes);
}
