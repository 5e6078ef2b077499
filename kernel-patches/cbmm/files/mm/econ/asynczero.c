// SPDX-License-Identifier: GPL-2.0
/*
 * Clears huge pages ahead of the faults that will want them.
 *
 * They wait in a pool, allocated, so that nothing else can have written to one.
 * A node's pool is kept no larger than its free memory, and has a shrinker.
 */
#include <linux/cpuset.h>
#include <linux/mm.h>
#include <linux/mm_econ.h>
#include <linux/moduleparam.h>
#include <linux/shrinker.h>
#include <linux/swap.h>
#include <linux/workqueue.h>

#include "econ.h"

/* Use counts as recent in the period in which it falls, and in the next. */
#define PERIOD		(10 * HZ)

static struct pool {
	/* Is never held while allocating. */
	spinlock_t lock;
	struct list_head folios;
	unsigned long nr;
} pools[MAX_NUMNODES];

static bool enabled __read_mostly;
static int is_forced;
static unsigned int pages_per_round = 10;
static unsigned int sleep_ms = 100;
static unsigned long pages_zeroed;
static atomic_long_t nr_taken;

static void zero_round(struct work_struct *unused);
static DECLARE_DELAYED_WORK(round_work, zero_round);

static struct folio *pool_pop(int nid)
{
	struct pool *pool = &pools[nid];
	struct folio *folio;

	guard(spinlock)(&pool->lock);
	folio = list_first_entry_or_null(&pool->folios, struct folio, lru);
	if (folio) {
		list_del(&folio->lru);
		WRITE_ONCE(pool->nr, pool->nr - 1);
		mod_node_page_state(NODE_DATA(nid), NR_KERNEL_MISC_RECLAIMABLE, -HPAGE_PMD_NR);
	}
	return folio;
}

static void pool_push(int nid, struct folio *folio)
{
	struct pool *pool = &pools[nid];

	guard(spinlock)(&pool->lock);
	list_add(&folio->lru, &pool->folios);
	WRITE_ONCE(pool->nr, pool->nr + 1);
	mod_node_page_state(NODE_DATA(nid), NR_KERNEL_MISC_RECLAIMABLE, HPAGE_PMD_NR);
}

static unsigned long pool_release(int nid, unsigned long nr)
{
	unsigned long released = 0;
	struct folio *folio;

	for (; released < nr && (folio = pool_pop(nid)); released++) {
		folio_put(folio);
		cond_resched();
	}
	return released;
}

/* The pools know nothing of memory policies. */
bool asynczero_can_serve(struct vm_area_struct *vma)
{
	int nid = numa_mem_id();

	return READ_ONCE(pools[nid].nr) && !vma->vm_policy && !current->mempolicy &&
	       node_isset(nid, cpuset_current_mems_allowed);
}

struct folio *asynczero_take(struct vm_area_struct *vma)
{
	struct folio *folio = asynczero_can_serve(vma) ? pool_pop(numa_mem_id()) : NULL;

	if (folio) {
		atomic_long_inc(&nr_taken);
		mm_stats_mark(MM_MARK_ALLOC_PREZEROED);
	}
	return folio;
}

/* The page may not be wanted for a long time, so it should not pass through the caches. */
static void clear_uncached(struct folio *folio)
{
	for (int i = 0; i < HPAGE_PMD_NR; i++) {
		u64 *words = page_address(folio_page(folio, i));

		for (int word = 0; word < PAGE_SIZE / sizeof(u64); word++)
			asm volatile("movnti %1, %0" : "=m" (words[word]) : "r" (0ULL));
		/* Such stores must be fenced on the processor that made them. */
		wmb();
		cond_resched();
	}
}

/* How many huge pages the pool may gain, or must lose, to be as large as free memory. */
static long pool_room(int nid)
{
	long free = sum_zone_node_page_state(nid, NR_FREE_PAGES) / HPAGE_PMD_NR;

	return (free - (long)READ_ONCE(pools[nid].nr)) / 2;
}

static void fill(int nid, unsigned long nr)
{
	while (nr-- && pool_room(nid) > 0 && READ_ONCE(enabled)) {
		struct folio *folio = __folio_alloc_node(GFP_TRANSHUGE_LIGHT | __GFP_THISNODE,
							 HPAGE_PMD_ORDER, nid);

		if (!folio)
			break;
		/* Nothing can migrate it out of the pool. */
		if (!folio_is_longterm_pinnable(folio)) {
			folio_put(folio);
			break;
		}
		clear_uncached(folio);
		pool_push(nid, folio);
		WRITE_ONCE(pages_zeroed, pages_zeroed + HPAGE_PMD_NR);
	}
}

static unsigned long recently_used(void)
{
	static unsigned long period_end = INITIAL_JIFFIES, before_last, before_this;
	unsigned long taken = atomic_long_read(&nr_taken);

	if (time_after(jiffies, period_end)) {
		period_end = jiffies + PERIOD;
		before_last = before_this;
		before_this = taken;
	}
	return taken - before_last;
}

static void zero_round(struct work_struct *unused)
{
	unsigned long nr = DIV_ROUND_UP_ULL(READ_ONCE(pages_per_round), HPAGE_PMD_NR);
	unsigned long used = recently_used();
	bool is_wanted = READ_ONCE(is_forced) || econ_allows_zeroing(nr, used);
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		pool_release(nid, max(-pool_room(nid), 0L));
		if (is_wanted)
			fill(nid, nr);
	}
	queue_delayed_work(system_unbound_wq, &round_work,
			   max(msecs_to_jiffies(READ_ONCE(sleep_ms)), 1UL));
}

static int set_enabled(const char *text, const struct kernel_param *param)
{
	int nid, err;

	/* On the command line it is too early for the work queue. */
	if (system_state < SYSTEM_RUNNING)
		return -EAGAIN;
	err = param_set_bool(text, param);
	if (enabled) {
		queue_delayed_work(system_unbound_wq, &round_work, 0);
	} else {
		cancel_delayed_work_sync(&round_work);
		for_each_node(nid)
			pool_release(nid, ULONG_MAX);
	}
	return err;
}

module_param_call(enabled, set_enabled, param_get_bool, &enabled, 0644);
module_param_named(mode, is_forced, bint, 0644);
module_param_named(count, pages_per_round, uint, 0644);
module_param_named(sleep, sleep_ms, uint, 0644);
module_param(pages_zeroed, ulong, 0444);

static unsigned long pool_count(struct shrinker *shrinker, struct shrink_control *sc)
{
	return READ_ONCE(pools[sc->nid].nr) * HPAGE_PMD_NR;
}

static unsigned long pool_scan(struct shrinker *shrinker, struct shrink_control *sc)
{
	unsigned long nr = pool_release(sc->nid, DIV_ROUND_UP(sc->nr_to_scan, HPAGE_PMD_NR));

	mm_account_reclaimed_pages(nr * HPAGE_PMD_NR);
	return nr * HPAGE_PMD_NR ?: SHRINK_STOP;
}

static int __init asynczero_init(void)
{
	struct shrinker *shrinker = shrinker_alloc(SHRINKER_NUMA_AWARE, "asynczero");
	int nid;

	for_each_node(nid) {
		spin_lock_init(&pools[nid].lock);
		INIT_LIST_HEAD(&pools[nid].folios);
	}
	if (!shrinker)
		return -ENOMEM;
	shrinker->count_objects = pool_count;
	shrinker->scan_objects = pool_scan;
	shrinker->batch = HPAGE_PMD_NR;
	/* These pages should go before any that hold data. */
	shrinker->seeks = 0;
	shrinker_register(shrinker);
	return 0;
}
subsys_initcall(asynczero_init);
