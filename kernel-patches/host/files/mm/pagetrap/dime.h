/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_PAGETRAP_DIME_H
#define _MM_PAGETRAP_DIME_H

#include <linux/dime.h>
#include <linux/wait.h>

#include "pagetrap.h"

enum dime_policy_kind { DIME_FIFO, DIME_LRU, DIME_RANDOM, DIME_MODULE };

/* In the order in which LRU looks for a victim. The others use only the first. */
enum dime_list {
	DIME_INACTIVE_CACHE,
	DIME_INACTIVE_ANON,
	DIME_ACTIVE_CACHE,
	DIME_ACTIVE_ANON,
	NR_DIME_LISTS
};

struct dime_settings {
	u64 latency_ns;
	u64 bandwidth_bps;
	/* Zero for no limit. */
	u64 local_npages;
	enum dime_policy_kind kind;
	/* Only with DIME_MODULE. */
	struct dime_policy *policy;
	u64 shared_link;
	/* What a fault costs before we can read the clock, and after we last do. */
	u64 trap_ns;
	u64 kswapd_sleep_ms;
	u64 free_list_max_size;
};

struct dime_counts {
	u64 cache_faults, anon_faults, duplicates;
	u64 evictions, writebacks;
	u64 handler_ns, policy_ns;
	/* The delays that were due, and the part of them spent waiting for the link. */
	u64 asked_ns, queued_ns;
};

/* An instance. The pool's lock covers everything that is not atomic. */
struct dime {
	struct pagetrap_pool pool;
	struct dime_settings settings;
	struct dime_counts counts;
	/* From the start of each fault to the end of its delay. */
	atomic64_t achieved_ns;

	u64 resident;
	struct list_head lists[NR_DIME_LISTS];
	u64 lengths[NR_DIME_LISTS];
	/* Only with DIME_RANDOM. */
	struct pagetrap_page **slots;
	/* Only with DIME_LRU. */
	struct task_struct *kswapd;
	wait_queue_head_t kswapd_wait;
};

static inline u64 dime_transfer_ns(const struct dime_settings *settings)
{
	return div64_u64(PAGE_SIZE * BITS_PER_BYTE * NSEC_PER_SEC, settings->bandwidth_bps);
}

static inline u64 dime_delay_ns(const struct dime_settings *settings)
{
	return 2 * settings->latency_ns + dime_transfer_ns(settings);
}

static inline struct pagetrap_page *dime_oldest(struct dime *dime, enum dime_list list)
{
	return list_first_entry_or_null(&dime->lists[list], struct pagetrap_page, link);
}

/* dime.c */
struct dime *dime_create(void);
int dime_configure(struct dime *dime, const struct dime_settings *settings);
void dime_move(struct dime *dime, struct pagetrap_page *page, enum dime_list list);
bool dime_evict(struct dime *dime, struct pagetrap_page *page);

/* dime_lru.c */
struct pagetrap_page *dime_lru_victim(struct dime *dime);
int dime_kswapd(void *dime);

/* dime_policy.c */
extern const char * const dime_policy_names[DIME_MODULE];
int dime_choose_policy(struct dime_settings *settings, const char *name);
void dime_put_policy(struct dime_policy *policy);

#endif /* _MM_PAGETRAP_DIME_H */
