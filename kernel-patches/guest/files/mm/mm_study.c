// SPDX-License-Identifier: GPL-2.0
/*
 * Instrumentation for studies of huge memories.
 * See Documentation/admin-guide/mm/mm_study.rst.
 */
#include <linux/atomic.h>
#include <linux/migrate.h>
#include <linux/minmax.h>
#include <linux/moduleparam.h>
#include <linux/proc_fs.h>
#include <linux/sched/clock.h>
#include <linux/sched/cputime.h>
#include <linux/sched/mm.h>
#include <linux/seq_file.h>
#include <linux/swap.h>
#include <linux/compaction.h>

#include "internal.h"
#include "mm_study.h"

static struct reclaim_total {
	atomic64_t ns;
	atomic64_t runs;
} kswapd_total, direct_total;

/* Processor time, since a reclaimer both sleeps and is preempted. */
u64 mm_study_reclaim_begin(void)
{
	return task_sched_runtime(current);
}

void mm_study_reclaim_end(u64 begin)
{
	struct reclaim_total *total;

	total = current_is_kswapd() ? &kswapd_total : &direct_total;
	atomic64_add(task_sched_runtime(current) - begin, &total->ns);
	atomic64_inc(&total->runs);
}

static int reclaim_show(struct seq_file *m, void *v)
{
	seq_printf(m, "kswapd_ns %lld\n", atomic64_read(&kswapd_total.ns));
	seq_printf(m, "kswapd_runs %lld\n", atomic64_read(&kswapd_total.runs));
	seq_printf(m, "direct_ns %lld\n", atomic64_read(&direct_total.ns));
	seq_printf(m, "direct_runs %lld\n", atomic64_read(&direct_total.runs));
	return 0;
}

static int direct_reclaim_order;
module_param(direct_reclaim_order, int, 0644);

unsigned long mm_study_direct_reclaim_goal(unsigned long pages)
{
	int order = clamp(READ_ONCE(direct_reclaim_order), -5, 20);

	return order < 0 ? max(pages >> -order, 1UL) : pages << order;
}

static unsigned int meminit_threads;
module_param(meminit_threads, uint, 0444);

static struct {
	unsigned int threads;
	atomic64_t chunks;
	atomic64_t pages;
	atomic64_t init_ns;
	atomic64_t free_ns;
	u64 begin;
	u64 end;
} meminit;

unsigned int __init mm_study_meminit_threads(unsigned int usual)
{
	unsigned int threads = meminit_threads ?: usual;

	WRITE_ONCE(meminit.threads, threads);
	return threads;
}

u64 __init mm_study_meminit_clock(void)
{
	return local_clock();
}

void __init mm_study_meminit_begin(void)
{
	meminit.begin = local_clock();
}

void __init mm_study_meminit_end(void)
{
	meminit.end = local_clock();
}

void __init mm_study_meminit_chunk(void)
{
	atomic64_inc(&meminit.chunks);
}

void __init mm_study_meminit_block(unsigned long pages, u64 begin,
				   u64 initialised)
{
	/* Until then, zones grow on demand and in one thread. */
	if (!meminit.begin)
		return;

	atomic64_add(local_clock() - initialised, &meminit.free_ns);
	atomic64_add(initialised - begin, &meminit.init_ns);
	atomic64_add(pages, &meminit.pages);
}

static int meminit_show(struct seq_file *m, void *v)
{
	seq_printf(m, "threads %u\n", meminit.threads);
	seq_printf(m, "chunks %lld\n", atomic64_read(&meminit.chunks));
	seq_printf(m, "pages %lld\n", atomic64_read(&meminit.pages));
	seq_printf(m, "init_ns %lld\n", atomic64_read(&meminit.init_ns));
	seq_printf(m, "free_ns %lld\n", atomic64_read(&meminit.free_ns));
	seq_printf(m, "elapsed_ns %llu\n", meminit.end - meminit.begin);
	return 0;
}

static bool eager_paging;
module_param(eager_paging, bool, 0644);

bool mm_study_eager_paging(void)
{
	return READ_ONCE(eager_paging);
}

enum { COMPACTION_AS_USUAL, COMPACTION_UNDONE, COMPACTION_ENDLESS };

static unsigned int compaction_failure;
module_param(compaction_failure, uint, 0644);

bool mm_study_compaction_fails(void)
{
	return READ_ONCE(compaction_failure) != COMPACTION_AS_USUAL;
}

/* As if the folio had a passing reference, which migration retries and then undoes. */
int mm_study_move_error(enum migrate_reason reason)
{
	return reason == MR_COMPACTION && READ_ONCE(compaction_failure) == COMPACTION_UNDONE ?
	       -EAGAIN : 0;
}

/* Compacts for one huge page, as the page allocator does on its last try. */
static ssize_t compact_write(struct file *file, const char __user *buf, size_t count,
			     loff_t *pos)
{
	const struct alloc_context ac = {
		.zonelist = node_zonelist(numa_node_id(), GFP_TRANSHUGE),
		.highest_zoneidx = gfp_zone(GFP_TRANSHUGE),
	};
	struct page *captured = NULL;
	unsigned int flags;

	if (!IS_ENABLED(CONFIG_COMPACTION))
		return -EOPNOTSUPP;

	flags = memalloc_noreclaim_save();
	try_to_compact_pages(GFP_TRANSHUGE, pageblock_order, ALLOC_WMARK_MIN, &ac,
			     MIN_COMPACT_PRIORITY, &captured);
	memalloc_noreclaim_restore(flags);

	if (captured) {
		post_alloc_hook(captured, pageblock_order, GFP_TRANSHUGE);
		__free_pages(captured, pageblock_order);
	}
	return count;
}

static const struct proc_ops compact_ops = {
	.proc_write	= compact_write,
	.proc_lseek	= noop_llseek,
};

static int __init mm_study_init(void)
{
	struct proc_dir_entry *dir = proc_mkdir("mm_study", NULL);

	if (!dir)
		return -ENOMEM;

	proc_create_single("reclaim", 0444, dir, reclaim_show);
	proc_create_single("meminit", 0444, dir, meminit_show);
	proc_create("compact", 0200, dir, &compact_ops);
	return 0;
}
fs_initcall(mm_study_init);
