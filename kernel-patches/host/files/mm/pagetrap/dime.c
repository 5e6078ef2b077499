// SPDX-License-Identifier: GPL-2.0
/*
 * Far memory, after DiME (Buragohain et al., APSys 2017). A fault on a page that
 * is not local takes a local slot, and as long as fetching the page would.
 */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "dime.h"

/* The end of a longer delay is spun, and the rest slept. */
#define SPIN_NS		(200 * NSEC_PER_USEC)

static DEFINE_SPINLOCK(link_lock);
static u64 link_busy_until;

static struct dime *to_dime(struct pagetrap_pool *pool)
{
	return container_of(pool, struct dime, pool);
}

static void enlist(struct dime *dime, struct pagetrap_page *page, enum dime_list list)
{
	page->list = list;
	list_add_tail(&page->link, &dime->lists[list]);
	dime->lengths[list]++;
}

static void delist(struct dime *dime, struct pagetrap_page *page)
{
	list_del(&page->link);
	dime->lengths[page->list]--;
}

void dime_move(struct dime *dime, struct pagetrap_page *page, enum dime_list list)
{
	delist(dime, page);
	enlist(dime, page, list);
}

static void dime_forget(struct pagetrap_pool *pool, struct pagetrap_page *page)
{
	struct dime *dime = to_dime(pool);

	delist(dime, page);
	if (dime->slots)
		dime->slots[page->slot] = NULL;
	dime->resident--;
}

/* Returns whether the page was dirty. */
bool dime_evict(struct dime *dime, struct pagetrap_page *page)
{
	dime_forget(&dime->pool, page);
	dime->counts.evictions++;
	return pagetrap_evict(page);
}

static struct pagetrap_page *victim(struct dime *dime)
{
	if (dime->settings.kind == DIME_MODULE)
		return dime->settings.policy->victim(dime);
	return dime->settings.kind == DIME_LRU ? dime_lru_victim(dime) : dime_oldest(dime, 0);
}

static void admit(struct dime *dime, struct pagetrap_page *page, bool in_page_cache)
{
	u64 local = dime->settings.local_npages;
	enum dime_list list = 0;

	if (dime->settings.kind == DIME_LRU)
		list = in_page_cache ? DIME_ACTIVE_CACHE : DIME_ACTIVE_ANON;

	page->slot = 0;
	if (dime->slots) {
		/* As in the original, this can evict while other slots are empty. */
		page->slot = get_random_u32_below(local);
		if (dime->slots[page->slot])
			dime_evict(dime, dime->slots[page->slot]);
		dime->slots[page->slot] = page;
	} else if (local && dime->resident == local) {
		dime_evict(dime, victim(dime));
	}

	enlist(dime, page, list);
	if (!dime->resident++)
		wake_up(&dime->kswapd_wait);
}

/* Takes the link for a page that is ready at @ready. Returns how long it must wait. */
static u64 queue_for_link(u64 ready, u64 transfer_ns)
{
	u64 start;

	guard(spinlock)(&link_lock);
	start = max(ready, link_busy_until);
	link_busy_until = start + transfer_ns;
	return start - ready;
}

static enum pagetrap_verdict dime_miss(struct pagetrap_pool *pool, struct pagetrap_page *page,
				       struct pagetrap_fault *fault)
{
	struct dime *dime = to_dime(pool);
	const struct dime_settings *settings = &dime->settings;
	struct dime_counts *counts = &dime->counts;
	u64 handled = ktime_get_ns();
	u64 delay = dime_delay_ns(settings);

	fault->began -= settings->trap_ns;
	admit(dime, page, fault->in_page_cache);

	if (settings->shared_link) {
		u64 queued = queue_for_link(fault->began + settings->latency_ns,
					    dime_transfer_ns(settings));

		counts->queued_ns += queued;
		delay += queued;
	}
	/* The handler's own time is part of the delay. */
	fault->deadline = fault->began + delay;

	if (fault->in_page_cache)
		counts->cache_faults++;
	else
		counts->anon_faults++;
	counts->asked_ns += delay;
	counts->handler_ns += handled - fault->began;
	counts->policy_ns += ktime_get_ns() - handled;
	return PAGETRAP_ADMIT;
}

static void dime_repeat(struct pagetrap_pool *pool)
{
	to_dime(pool)->counts.duplicates++;
}

static void dime_wait(struct pagetrap_pool *pool, struct pagetrap_fault *fault)
{
	u64 now = ktime_get_ns();

	if (now + 2 * SPIN_NS < fault->deadline) {
		ktime_t wake = ns_to_ktime(fault->deadline - SPIN_NS);

		set_current_state(TASK_KILLABLE);
		schedule_hrtimeout(&wake, HRTIMER_MODE_ABS);
	}
	/* No cpu_relax(): a hypervisor may take a run of those for a lock, and exit. */
	while (now < fault->deadline && !fatal_signal_pending(current))
		now = ktime_get_ns();

	atomic64_add(now - fault->began, &to_dime(pool)->achieved_ns);
}

static void dime_release(struct kref *ref)
{
	struct dime *dime = container_of(ref, struct dime, pool.ref);

	if (dime->kswapd)
		kthread_stop(dime->kswapd);
	dime_put_policy(dime->settings.policy);
	vfree(dime->slots);
	kfree_rcu_mightsleep(dime);
}

static const struct pagetrap_ops dime_ops = {
	.miss		= dime_miss,
	.repeat		= dime_repeat,
	.forget		= dime_forget,
	.wait		= dime_wait,
	.release	= dime_release,
};

struct dime *dime_create(void)
{
	struct dime *dime = kzalloc(sizeof(*dime), GFP_KERNEL);

	if (!dime)
		return NULL;
	pagetrap_pool_init(&dime->pool, &dime_ops);
	init_waitqueue_head(&dime->kswapd_wait);
	for (int list = 0; list < NR_DIME_LISTS; list++)
		INIT_LIST_HEAD(&dime->lists[list]);
	dime->settings = (struct dime_settings) {
		.latency_ns		= 10000,
		.bandwidth_bps		= 10000000000,
		.local_npages		= 20,
		.kswapd_sleep_ms	= 1,
		.free_list_max_size	= 4000,
	};
	return dime;
}

static void evict_all(struct dime *dime)
{
	for (int list = 0; dime->resident; list = (list + 1) % NR_DIME_LISTS) {
		while (dime->lengths[list]) {
			dime_evict(dime, dime_oldest(dime, list));
			cond_resched_lock(&dime->pool.lock);
		}
	}
}

/* A new size or policy starts with no page local. Callers take turns. */
int dime_configure(struct dime *dime, const struct dime_settings *settings)
{
	bool is_new_pool = settings->local_npages != dime->settings.local_npages ||
			   settings->kind != dime->settings.kind ||
			   settings->policy != dime->settings.policy;
	struct pagetrap_page **slots = NULL;

	if (is_new_pool && settings->kind == DIME_RANDOM && settings->local_npages) {
		slots = __vcalloc(settings->local_npages, sizeof(*slots),
				  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
		if (!slots)
			return -ENOMEM;
	}
	if (settings->kind == DIME_LRU && !dime->kswapd) {
		struct task_struct *kswapd = kthread_run(dime_kswapd, dime, "dime_kswapd");

		if (IS_ERR(kswapd))
			return PTR_ERR(kswapd);
		dime->kswapd = kswapd;
	} else if (settings->kind != DIME_LRU && dime->kswapd) {
		kthread_stop(dime->kswapd);
		dime->kswapd = NULL;
	}

	scoped_guard(spinlock, &dime->pool.lock) {
		if (is_new_pool) {
			evict_all(dime);
			swap(dime->slots, slots);
		}
		dime->settings = *settings;
	}
	vfree(slots);
	return 0;
}
