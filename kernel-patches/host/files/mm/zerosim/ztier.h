/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ZEROSIM_ZTIER_H
#define _MM_ZEROSIM_ZTIER_H

#include <linux/atomic.h>
#include <linux/idr.h>

/* Up to a page of encoded data. A frame can have 512, hence __packed. */
struct zsim_pack {
	unsigned long handle;	/* of zsmalloc, a page of the spill file, or see @shared */
	u16 size;
	u16 first_page:14;
	u16 shared:1;		/* @handle belongs to share.c */
	u16 spilled:1;
} __packed;

struct ztier {
	struct zs_pool *pool;
	u64 pool_limit;
	atomic_long_t pooled_packs;
	atomic_long_t freed_bytes;	/* since the pool was compacted */

	struct file *spill;
	struct ida spill_slots;
	unsigned int max_spilled;
	atomic_long_t spilled_packs;
};

int ztier_init(struct ztier *tier, u64 pool_limit, u64 spill_limit);
void ztier_destroy(struct ztier *tier);
int ztier_store(struct ztier *tier, struct zsim_pack *pack, const void *data);
int ztier_load(struct ztier *tier, const struct zsim_pack *pack, void *data);
void ztier_free(struct ztier *tier, const struct zsim_pack *pack);
u64 ztier_pool_bytes(struct ztier *tier);
u64 ztier_spilled_bytes(struct ztier *tier);

#endif /* _MM_ZEROSIM_ZTIER_H */
