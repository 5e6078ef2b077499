/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A set-associative TLB. Only its misses are seen, so each set replaces its oldest
 * entry, which is the one order that hits do not change.
 */
#ifndef _MM_PAGETRAP_MODEL_H
#define _MM_PAGETRAP_MODEL_H

#include "pagetrap.h"

#define MODEL_MAX_ENTRIES	SZ_64K

struct model_shape {
	unsigned int shift, entries, ways;
};

/* @tags has the sets in order, each with its newest entry first. Zero is no entry. */
static inline unsigned long model_tag(const struct model_shape *shape, unsigned long addr)
{
	return (addr >> shape->shift) + 1;
}

static inline unsigned long model_start(const struct model_shape *shape, unsigned long tag)
{
	return (tag - 1) << shape->shift;
}

/* Returns whether @addr missed. The pages of the entry that it replaced are closed. */
static inline bool model_access(const struct model_shape *shape, unsigned long *tags,
				struct pagetrap_space *space, unsigned long addr)
{
	unsigned long tag = model_tag(shape, addr);
	unsigned long *set = tags + (tag - 1) % (shape->entries / shape->ways) * shape->ways;
	unsigned int victim = shape->ways - 1;

	for (unsigned int way = 0; way < shape->ways; way++) {
		if (set[way] == tag)
			return false;
		if (!set[way])
			victim = way;
	}
	if (set[victim])
		pagetrap_evict_range(space, model_start(shape, set[victim]),
				     model_start(shape, set[victim] + 1));
	memmove(set + 1, set, victim * sizeof(*set));
	set[0] = tag;
	return true;
}

/* Drops the entries that lie wholly within the range. */
static inline void model_invalidate(const struct model_shape *shape, unsigned long *tags,
				    unsigned long start, unsigned long end)
{
	for (unsigned long *tag = tags; tag < tags + shape->entries; tag++)
		if (*tag && model_start(shape, *tag) >= start &&
		    model_start(shape, *tag + 1) <= end)
			*tag = 0;
}

#endif /* _MM_PAGETRAP_MODEL_H */
