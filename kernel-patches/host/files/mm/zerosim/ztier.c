// SPDX-License-Identifier: GPL-2.0
/*
 * Where packs live: in a zsmalloc pool up to its limit, then one to a page in
 * a shmem file, which ordinary reclaim writes to swap.
 */
#include <linux/file.h>
#include <linux/highmem.h>
#include <linux/shmem_fs.h>
#include <linux/zsmalloc.h>
#include <kunit/visibility.h>

#include "ztier.h"

/* zsmalloc's slab objects, which it does not count: a zspage and a handle. */
#define POOL_PAGE_OVERHEAD	64
#define POOL_PACK_OVERHEAD	sizeof(unsigned long)

int ztier_init(struct ztier *tier, u64 pool_limit, u64 spill_limit)
{
	static atomic_t nr_pools;
	char name[32];

	tier->pool_limit = pool_limit;
	tier->max_spilled = min_t(u64, spill_limit >> PAGE_SHIFT, INT_MAX);
	ida_init(&tier->spill_slots);

	tier->spill = shmem_kernel_file_setup("zerosim-spill",
					      (loff_t)tier->max_spilled << PAGE_SHIFT,
					      VM_NORESERVE);
	if (IS_ERR(tier->spill))
		return PTR_ERR(tier->spill);

	/* zsmalloc names slab caches after the pool, and those must differ. */
	snprintf(name, sizeof(name), "zerosim%u", atomic_inc_return(&nr_pools));
	tier->pool = zs_create_pool(name);
	if (!tier->pool) {
		fput(tier->spill);
		return -ENOMEM;
	}
	return 0;
}

/* All packs must have been freed. */
void ztier_destroy(struct ztier *tier)
{
	zs_destroy_pool(tier->pool);
	ida_destroy(&tier->spill_slots);
	fput(tier->spill);
}

u64 ztier_pool_bytes(struct ztier *tier)
{
	return zs_get_total_pages(tier->pool) * (PAGE_SIZE + POOL_PAGE_OVERHEAD) +
	       atomic_long_read(&tier->pooled_packs) * POOL_PACK_OVERHEAD;
}

u64 ztier_spilled_bytes(struct ztier *tier)
{
	return atomic_long_read(&tier->spilled_packs) << PAGE_SHIFT;
}
EXPORT_SYMBOL_IF_KUNIT(ztier_spilled_bytes);

static int pool_store(struct ztier *tier, struct zsim_pack *pack,
		      const void *data)
{
	unsigned long handle;

	handle = zs_malloc(tier->pool, pack->size, GFP_KERNEL | __GFP_MOVABLE);
	if (IS_ERR_VALUE(handle))
		return (long)handle;

	memcpy(zs_map_object(tier->pool, handle, ZS_MM_WO), data, pack->size);
	zs_unmap_object(tier->pool, handle);
	pack->handle = handle;
	atomic_long_inc(&tier->pooled_packs);
	return 0;
}

static int spill_store(struct ztier *tier, struct zsim_pack *pack,
		       const void *data)
{
	struct page *page;
	int slot;

	if (!tier->max_spilled)
		return -ENOSPC;
	slot = ida_alloc_max(&tier->spill_slots, tier->max_spilled - 1, GFP_KERNEL);
	if (slot < 0)
		return slot;

	page = shmem_read_mapping_page(tier->spill->f_mapping, slot);
	if (IS_ERR(page)) {
		ida_free(&tier->spill_slots, slot);
		return PTR_ERR(page);
	}
	memcpy_to_page(page, 0, data, pack->size);
	set_page_dirty_lock(page);
	put_page(page);

	pack->handle = slot;
	atomic_long_inc(&tier->spilled_packs);
	return 0;
}

static bool pool_has_room(struct ztier *tier, unsigned int size)
{
	if (ztier_pool_bytes(tier) + size <= tier->pool_limit)
		return true;

	/* The limit counts holes. Closing them is slow, so wait until there may be many. */
	if (atomic_long_read(&tier->freed_bytes) <= tier->pool_limit / 16)
		return false;
	atomic_long_set(&tier->freed_bytes, 0);
	zs_compact(tier->pool);
	return ztier_pool_bytes(tier) + size <= tier->pool_limit;
}

/* Stores @pack->size bytes. Returns -ENOSPC when both tiers are full. */
int ztier_store(struct ztier *tier, struct zsim_pack *pack, const void *data)
{
	pack->spilled = !pool_has_room(tier, pack->size);
	return pack->spilled ? spill_store(tier, pack, data) :
			       pool_store(tier, pack, data);
}

int ztier_load(struct ztier *tier, const struct zsim_pack *pack, void *data)
{
	struct page *page;

	if (!pack->spilled) {
		memcpy(data, zs_map_object(tier->pool, pack->handle, ZS_MM_RO),
		       pack->size);
		zs_unmap_object(tier->pool, pack->handle);
		return 0;
	}

	page = shmem_read_mapping_page(tier->spill->f_mapping, pack->handle);
	if (IS_ERR(page))
		return PTR_ERR(page);
	memcpy_from_page(data, page, 0, pack->size);
	put_page(page);
	return 0;
}

void ztier_free(struct ztier *tier, const struct zsim_pack *pack)
{
	loff_t start;

	if (!pack->spilled) {
		zs_free(tier->pool, pack->handle);
		atomic_long_dec(&tier->pooled_packs);
		atomic_long_add(pack->size, &tier->freed_bytes);
		return;
	}

	start = (loff_t)pack->handle << PAGE_SHIFT;
	shmem_truncate_range(file_inode(tier->spill), start, start + PAGE_SIZE - 1);
	ida_free(&tier->spill_slots, pack->handle);
	atomic_long_dec(&tier->spilled_packs);
}
