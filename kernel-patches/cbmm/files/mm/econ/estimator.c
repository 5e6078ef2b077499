// SPDX-License-Identifier: GPL-2.0
/* Sets what an action would cost now against what it is worth. */
#define pr_fmt(fmt) "mm_econ: " fmt

#include <linux/kobject.h>
#include <linux/mm.h>
#include <linux/mm_econ.h>
#include <linux/sched/loadavg.h>

#include "econ.h"

/* In cycles, as the paper has them. */
#define COST_CLEARING		200000ULL
#define COST_COMPACTION		BIT_ULL(32)
#define COST_RECLAIM		1000000000ULL
#define COST_EAGER_US		10
#define COST_ZEROING		100000ULL
#define COST_LOCKING		300ULL
#define BENEFIT_ZEROED		1000000ULL

enum counter { ESTIMATED, DECIDED, YES, PROMOTED, COMPACTIONS, PREZEROTRY, NR_COUNTERS };

static DEFINE_PER_CPU(unsigned long, counters[NR_COUNTERS]);
static unsigned int enabled __read_mostly;
static unsigned int debugging_mode __read_mostly;
static unsigned int freq_mhz = 3000;
static unsigned int uncontended_ms = 10;

static bool decide(const char *action, u64 cost, u64 benefit)
{
	this_cpu_inc(counters[ESTIMATED]);
	this_cpu_inc(counters[DECIDED]);
	if (benefit > cost)
		this_cpu_inc(counters[YES]);
	econ_count(MM_STAT_ECON_COST, cost);
	econ_count(MM_STAT_ECON_BENEFIT, benefit);
	if (READ_ONCE(debugging_mode))
		pr_info_ratelimited("%s: %s costs %llu and gains %llu\n", current->comm, action,
				    cost, benefit);
	return benefit > cost;
}

static bool is_idle(void)
{
	return num_online_cpus() > LOAD_INT(READ_ONCE(avenrun[0]));
}

/* From ZONE_NORMAL up, unless the node is too small to have that. */
static bool has_free_huge_page(int nid)
{
	struct zone *zones = NODE_DATA(nid)->node_zones;
	bool has_memory = false;

	for (int i = ZONE_MOVABLE; i >= ZONE_NORMAL || (i >= 0 && !has_memory); i--) {
		has_memory |= managed_zone(&zones[i]);
		for (int order = HPAGE_PMD_ORDER; order < NR_PAGE_ORDERS; order++) {
			/* Without the lock: this is only an estimate. */
			if (data_race(zones[i].free_area[order].nr_free))
				return true;
		}
	}
	return false;
}

static u64 huge_page_cost(struct vm_area_struct *vma)
{
	if (asynczero_can_serve(vma))
		return 0;
	return COST_CLEARING + (has_free_huge_page(numa_mem_id()) ? 0 : COST_COMPACTION);
}

/* The estimate can be wrong, so @gfp loses the right to any stall that is not worth it. */
bool mm_econ_allows_huge_fault(struct vm_fault *vmf, gfp_t *gfp)
{
	u64 benefit;

	if (!READ_ONCE(enabled))
		return true;

	benefit = econ_benefit(READ_ONCE(vmf->vma->vm_mm->econ), ECON_HUGE, vmf->address);
	if (!decide("a huge page", huge_page_cost(vmf->vma), benefit))
		return false;

	if (benefit <= COST_CLEARING + COST_COMPACTION)
		*gfp &= ~__GFP_DIRECT_RECLAIM;
	else if (benefit <= COST_CLEARING + COST_COMPACTION + COST_RECLAIM)
		*gfp |= __GFP_NORETRY;
	this_cpu_inc(counters[PROMOTED]);
	return true;
}

/* No benefit is known for these, so the model never approves. */
static bool allows_daemon(const char *action)
{
	return !READ_ONCE(enabled) || decide(action, is_idle() ? 0 : COST_COMPACTION, 0);
}

bool mm_econ_allows_promotion(void)
{
	return allows_daemon("promotion");
}

bool mm_econ_allows_compaction(void)
{
	if (!allows_daemon("compaction"))
		return false;
	this_cpu_inc(counters[COMPACTIONS]);
	return true;
}

bool econ_allows_zeroing(unsigned long huge_pages, unsigned long recently_used)
{
	u64 free_ops = (u64)READ_ONCE(uncontended_ms) * READ_ONCE(freq_mhz) * 1000 / COST_LOCKING;
	u64 cost = COST_LOCKING * (huge_pages - umin(huge_pages, free_ops));

	this_cpu_inc(counters[PREZEROTRY]);
	if (!is_idle())
		cost += COST_ZEROING * huge_pages;
	return !READ_ONCE(enabled) ||
	       decide("zeroing", cost, BENEFIT_ZEROED * min(huge_pages, recently_used));
}

void econ_page_eagerly(struct econ_profile *profile, unsigned long start, unsigned long end)
{
	u64 cost = (u64)COST_EAGER_US * READ_ONCE(freq_mhz);

	while (READ_ONCE(enabled) && start < end && !fatal_signal_pending(current)) {
		MA_STATE(mas, &profile->ranges[ECON_EAGER], start, start);
		unsigned long next;
		void *benefit;

		scoped_guard(rcu)
			benefit = mas_walk(&mas);
		next = min(mas.last, end - 1) + 1;
		if (benefit && decide("eager paging", cost, xa_to_value(benefit)))
			mm_populate(PAGE_ALIGN_DOWN(start),
				    PAGE_ALIGN(next) - PAGE_ALIGN_DOWN(start));
		start = next;
	}
}

struct setting {
	struct kobj_attribute attr;
	unsigned int *value;
	unsigned int max;
};

static ssize_t setting_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct setting *setting = container_of(attr, struct setting, attr);

	return sysfs_emit(buf, "%u\n", READ_ONCE(*setting->value));
}

static ssize_t setting_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			     size_t count)
{
	struct setting *setting = container_of(attr, struct setting, attr);
	unsigned int value;

	if (kstrtouint(buf, 0, &value) || value > setting->max)
		return -EINVAL;
	WRITE_ONCE(*setting->value, value);
	return count;
}

#define SETTING(name, variable, max) \
	(&(&(struct setting){ __ATTR(name, 0644, setting_show, setting_store), \
			      &(variable), max })->attr.attr)

static ssize_t stats_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	static const char * const names[] = {
		"estimated", "decided", "yes", "promoted", "compactions", "prezerotry",
	};
	int cpu, len = 0;

	for (int i = 0; i < NR_COUNTERS; i++) {
		unsigned long sum = 0;

		for_each_possible_cpu(cpu)
			sum += per_cpu(counters, cpu)[i];
		len += sysfs_emit_at(buf, len, "%s=%lu\n", names[i], sum);
	}
	return len + sysfs_emit_at(buf, len, "vmallocbytes=%lu\n", econ_total_bytes());
}

static struct kobj_attribute stats_attr = __ATTR_RO(stats);

static struct attribute *econ_attrs[] = {
	SETTING(enabled, enabled, 1),
	SETTING(debugging_mode, debugging_mode, 1),
	SETTING(freq_mhz, freq_mhz, 100000),
	/* CBMM's tools spell it so. */
	SETTING(contention_cyles, uncontended_ms, 100000),
	&stats_attr.attr,
	NULL
};

static const struct attribute_group econ_group = {
	.name = "mm_econ",
	.attrs = econ_attrs,
};

static int __init estimator_init(void)
{
	return sysfs_create_group(mm_kobj, &econ_group);
}
subsys_initcall(estimator_init);
