// SPDX-License-Identifier: GPL-2.0
/*
 * Counting data-TLB misses, after BadgerTrap (Gandhi et al., 2014). Each open of
 * /proc/badger_trap is a session, with its own processes and counts.
 *
 * The model keeps a page open only while all of its TLBs hold it. So every miss in
 * any of them is a fault, and one run measures all three page sizes.
 */
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "model.h"

/* With large pages, the memory that cannot have them has the small TLB to itself. */
enum { TLB_4K, TLB_2M, TLB_1G, TLB_REST, NR_TLBS };

static const char * const tlb_names[] = { "tlb_4k", "tlb_2m", "tlb_1g" };

struct badger_settings {
	bool poison;
	struct model_shape shapes[NR_TLBS];
	/* Both zero to find the primary region by itself. */
	unsigned long segment_start, segment_end;
};

struct badger {
	struct pagetrap_pool pool;
	/* Serialises writes. */
	struct mutex lock;
	/* Settings are fixed once a process has been named. */
	bool started;
	struct badger_settings settings;
	/* By TLB, and by whether they were inside the primary region. */
	u64 misses[NR_TLBS][2];
};

static struct badger *to_badger(struct pagetrap_pool *pool)
{
	return container_of(pool, struct badger, pool);
}

static unsigned long *tags_of(struct badger *badger, struct pagetrap_space *space, int tlb)
{
	unsigned long *tags = space->private;

	while (tlb--)
		tags += badger->settings.shapes[tlb].entries;
	return tags;
}

static bool is_heap(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) && (vma->vm_flags & (VM_WRITE | VM_GROWSDOWN)) == VM_WRITE;
}

static bool is_primary(struct badger *badger, struct vm_area_struct *vma, unsigned long addr)
{
	const struct badger_settings *settings = &badger->settings;

	if (settings->segment_end)
		return addr >= settings->segment_start && addr < settings->segment_end;
	return mm_has_direct_segment(vma->vm_mm) ? vma_is_direct_segment(vma) : is_heap(vma);
}

static enum pagetrap_verdict badger_miss(struct pagetrap_pool *pool, struct pagetrap_page *page,
					 struct pagetrap_fault *fault)
{
	struct badger *badger = to_badger(pool);
	bool inside = is_primary(badger, fault->vma, page->addr);
	bool may_be_large = is_heap(fault->vma) || vma_is_direct_segment(fault->vma);

	if (fault->flags & FAULT_FLAG_INSTRUCTION)
		return PAGETRAP_IGNORE;
	if (badger->settings.poison) {
		badger->misses[TLB_4K][inside]++;
		return PAGETRAP_PRIME;
	}

	for (int tlb = 0; tlb < NR_TLBS; tlb++) {
		if (tlb != TLB_4K && may_be_large == (tlb == TLB_REST))
			continue;
		badger->misses[tlb][inside] += model_access(&badger->settings.shapes[tlb],
							    tags_of(badger, page->space, tlb),
							    page->space, page->addr);
	}
	return PAGETRAP_ADMIT;
}

static void badger_unmapped(struct pagetrap_pool *pool, struct pagetrap_space *space,
			    unsigned long start, unsigned long end)
{
	struct badger *badger = to_badger(pool);

	for (int tlb = 0; tlb < NR_TLBS; tlb++)
		model_invalidate(&badger->settings.shapes[tlb], tags_of(badger, space, tlb),
				 start, end);
}

static void badger_free(struct kref *ref)
{
	kfree_rcu_mightsleep(container_of(ref, struct badger, pool.ref));
}

static const struct pagetrap_ops badger_ops = {
	.miss		= badger_miss,
	.unmapped	= badger_unmapped,
	.release	= badger_free,
};

static int set_shape(struct model_shape *shape, char *text)
{
	u64 entries, ways;
	int err = pagetrap_parse_number(strsep(&text, ":"), 1, MODEL_MAX_ENTRIES, &entries);

	if (err)
		return err;
	ways = entries;
	if (text && (pagetrap_parse_number(text, 1, entries, &ways) || entries % ways))
		return -EINVAL;
	shape->entries = entries;
	shape->ways = ways;
	return 0;
}

static int set_segment(struct badger_settings *settings, char *text)
{
	unsigned long start = 0, end = 0;

	if (strcmp(text, "auto") &&
	    (kstrtoul(strsep(&text, "-"), 16, &start) || !text || kstrtoul(text, 16, &end) ||
	     start >= end || !PAGE_ALIGNED(start | end)))
		return -EINVAL;
	settings->segment_start = start;
	settings->segment_end = end;
	return 0;
}

static int set(void *data, const char *key, char *value)
{
	struct badger_settings *settings = data;
	int tlb = match_string(tlb_names, ARRAY_SIZE(tlb_names), key);

	if (!settings)
		return -EBUSY;
	if (tlb >= 0)
		return set_shape(&settings->shapes[tlb], value);
	if (!strcmp(key, "segment"))
		return set_segment(settings, value);
	if (strcmp(key, "method"))
		return -EINVAL;
	settings->poison = !strcmp(value, "poison");
	return settings->poison || !strcmp(value, "model") ? 0 : -EINVAL;
}

static void configure(struct badger *badger, const struct badger_settings *settings)
{
	struct model_shape *shapes = badger->settings.shapes;

	badger->settings = *settings;
	shapes[TLB_REST] = shapes[TLB_4K];
	badger->pool.primes = settings->poison;
	badger->pool.private_size = 0;
	for (int tlb = 0; tlb < NR_TLBS; tlb++)
		badger->pool.private_size += shapes[tlb].entries * sizeof(unsigned long);
}

static ssize_t badger_write(struct file *file, const char __user *buf, size_t count,
			    loff_t *pos)
{
	struct badger *badger = ((struct seq_file *)file->private_data)->private;
	struct badger_settings settings;
	struct pagetrap_pids pids = {};
	int err;

	mutex_lock(&badger->lock);
	settings = badger->settings;
	err = pagetrap_parse(file, buf, count, &pids, set, badger->started ? NULL : &settings);
	if (!err) {
		if (!badger->started)
			configure(badger, &settings);
		badger->started |= pids.nr;
		err = pagetrap_attach(&badger->pool, pids.mms, pids.nr);
	}
	mutex_unlock(&badger->lock);

	pagetrap_put_pids(&pids);
	return err ?: count;
}

static u64 misses_with(struct badger *badger, int tlb, bool inside)
{
	return badger->misses[tlb][inside] + (tlb == TLB_4K ? 0 : badger->misses[TLB_REST][inside]);
}

static int badger_show(struct seq_file *m, void *unused)
{
	struct badger *badger = m->private;
	const struct badger_settings *settings = &badger->settings;

	guard(spinlock)(&badger->pool.lock);
	seq_printf(m, "method %s\n", settings->poison ? "poison" : "model");
	seq_printf(m, "processes %zu\n", list_count_nodes(&badger->pool.spaces));
	for (int tlb = 0; tlb < (settings->poison ? TLB_2M : TLB_REST); tlb++) {
		seq_printf(m, "%s_inside %llu\n", tlb_names[tlb], misses_with(badger, tlb, true));
		seq_printf(m, "%s_outside %llu\n", tlb_names[tlb], misses_with(badger, tlb, false));
	}
	return 0;
}

static int badger_open(struct inode *inode, struct file *file)
{
	/* The last level of the Sandy Bridge that direct segments were measured on. */
	static const struct badger_settings usual = {
		.shapes = {
			[TLB_4K] = { PAGE_SHIFT, 512, 4 },
			[TLB_2M] = { PMD_SHIFT, 32, 4 },
			[TLB_1G] = { PUD_SHIFT, 4, 4 },
		},
	};
	struct badger *badger = kzalloc(sizeof(*badger), GFP_KERNEL);
	int err;

	if (!badger)
		return -ENOMEM;
	pagetrap_pool_init(&badger->pool, &badger_ops);
	mutex_init(&badger->lock);
	configure(badger, &usual);

	err = single_open(file, badger_show, badger);
	if (err)
		kfree(badger);
	return err;
}

static int badger_release(struct inode *inode, struct file *file)
{
	struct badger *badger = ((struct seq_file *)file->private_data)->private;

	pagetrap_detach_others(&badger->pool, NULL, 0);
	if (badger->started)
		pr_info("badger_trap: %llu misses inside the primary region, %llu outside\n",
			badger->misses[TLB_4K][true], badger->misses[TLB_4K][false]);
	pagetrap_pool_put(&badger->pool);
	return single_release(inode, file);
}

static const struct proc_ops badger_proc_ops = {
	.proc_open	= badger_open,
	.proc_read	= seq_read,
	.proc_write	= badger_write,
	.proc_lseek	= seq_lseek,
	.proc_release	= badger_release,
};

static int __init badger_init(void)
{
	return proc_create("badger_trap", 0600, NULL, &badger_proc_ops) ? 0 : -ENOMEM;
}
device_initcall(badger_init);
