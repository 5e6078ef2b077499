// SPDX-License-Identifier: GPL-2.0
/* DiME's LRU policy: two-handed lists, and a thread that keeps some slots free. */
#include <linux/delay.h>
#include <linux/kthread.h>

#include "dime.h"

/* How far into a list a fault looks, and how many pages the thread takes at once. */
#define SCAN		32

static enum dime_list active(enum dime_list list)
{
	return list | DIME_ACTIVE_CACHE;
}

static enum dime_list inactive(enum dime_list list)
{
	return list & ~DIME_ACTIVE_CACHE;
}

/* Returns the first unreferenced page. Those before it become the newest active ones. */
static struct pagetrap_page *first_unreferenced(struct dime *dime, enum dime_list list)
{
	for (int left = min(dime->lengths[list], SCAN); left; left--) {
		struct pagetrap_page *page = dime_oldest(dime, list);

		if (!pagetrap_was_referenced(page))
			return page;
		dime_move(dime, page, active(list));
	}
	return NULL;
}

/* The pool is not empty. */
struct pagetrap_page *dime_lru_victim(struct dime *dime)
{
	struct pagetrap_page *page = NULL;

	for (int list = 0; !page && list < NR_DIME_LISTS; list++)
		page = first_unreferenced(dime, list);
	for (int list = 0; !page; list++)
		page = dime_oldest(dime, list);
	return page;
}

static bool wants_free_slots(struct dime *dime)
{
	const struct dime_settings *settings = &dime->settings;
	u64 local = settings->local_npages;

	return settings->kind == DIME_LRU && local &&
	       local - dime->resident < min(local / 4, settings->free_list_max_size);
}

/*
 * Evicts an inactive page of each kind and deactivates an active one, if they are
 * unreferenced. Returns how many of the evicted pages were dirty.
 */
static unsigned int age(struct dime *dime)
{
	unsigned int dirty = 0;

	for (int list = 0; list < NR_DIME_LISTS && wants_free_slots(dime); list++) {
		struct pagetrap_page *page = dime_oldest(dime, list);

		if (!page)
			continue;
		if (pagetrap_was_referenced(page))
			dime_move(dime, page, active(list));
		else if (list == active(list))
			dime_move(dime, page, inactive(list));
		else
			dirty += dime_evict(dime, page);
	}
	return dirty;
}

int dime_kswapd(void *data)
{
	struct dime *dime = data;

	while (!kthread_should_stop()) {
		unsigned int dirty = 0;
		u64 sleep_ns;

		scoped_guard(spinlock, &dime->pool.lock) {
			/* Half of the pool at most, so that a page has time to be used again. */
			for (u64 left = dime->resident / 4 + 1; left; left--) {
				if (!wants_free_slots(dime) || dirty >= SCAN)
					break;
				dirty += age(dime);
				cond_resched_lock(&dime->pool.lock);
			}
			dime->counts.writebacks += dirty;
			sleep_ns = dirty * dime_delay_ns(&dime->settings);
			if (dirty < SCAN)
				sleep_ns += dime->settings.kswapd_sleep_ms * NSEC_PER_MSEC;
		}
		/* The thread pays for writing pages back, not the process. */
		wait_event_interruptible_hrtimeout(dime->kswapd_wait, kthread_should_stop(),
						   ns_to_ktime(sleep_ns));
		wait_event_interruptible(dime->kswapd_wait,
					 READ_ONCE(dime->resident) || kthread_should_stop());
	}
	return 0;
}
