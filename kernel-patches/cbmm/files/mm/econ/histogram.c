// SPDX-License-Identifier: GPL-2.0
/* Histograms of how long faults and their parts take. */
#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "econ.h"

#define MAX_BINS	64

enum { UNDERFLOW, OVERFLOW, FIRST_BIN };
enum { SHAPE_MIN, SHAPE_WIDTH, SHAPE_NBINS, SHAPE_IS_EXP, NR_SHAPES };

static const char * const names[NR_MM_HISTOGRAMS] = {
	[MM_STAT_BASE_FAULT]	= "mm_base_page_fault_cycles",
	[MM_STAT_HUGE_FAULT]	= "mm_huge_page_fault_cycles",
	[MM_STAT_HUGE_CLEARING]	= "mm_huge_page_fault_clear_cycles",
	[MM_STAT_COMPACTION]	= "mm_direct_compaction_cycles",
	[MM_STAT_RECLAIM]	= "mm_direct_reclamation_cycles",
	[MM_STAT_PROMOTION]	= "mm_huge_page_promotion_work_cycles",
	[MM_STAT_ECON_COST]	= "mm_econ_cost",
	[MM_STAT_ECON_BENEFIT]	= "mm_econ_benefit",
};

DEFINE_STATIC_KEY_FALSE(mm_stats_key);

static struct econ_knob enabled = { .max = 1, .prepare = econ_switch_timing };
static struct econ_knob shapes[NR_MM_HISTOGRAMS][NR_SHAPES];
static DEFINE_PER_CPU(u64, counts[NR_MM_HISTOGRAMS][FIRST_BIN + MAX_BINS]);

int econ_switch_timing(struct econ_knob *knob, u64 on)
{
	if (on && !knob->value)
		static_branch_inc(&mm_stats_key);
	else if (!on && knob->value)
		static_branch_dec(&mm_stats_key);
	return 0;
}

static u64 shape(enum mm_stat stat, int which)
{
	return READ_ONCE(shapes[stat][which].value);
}

static int slot_for(enum mm_stat stat, u64 cycles)
{
	u64 min = shape(stat, SHAPE_MIN), bin;

	if (cycles < min)
		return UNDERFLOW;
	bin = (cycles - min) / shape(stat, SHAPE_WIDTH);
	if (shape(stat, SHAPE_IS_EXP))
		bin = ilog2(size_add(bin, 1));
	return bin < shape(stat, SHAPE_NBINS) ? FIRST_BIN + bin : OVERFLOW;
}

void econ_count(enum mm_stat stat, u64 cycles)
{
	if (READ_ONCE(enabled.value))
		this_cpu_inc(counts[stat][slot_for(stat, cycles)]);
}

void __mm_stats_end(enum mm_stat stat, u64 start)
{
	u64 end = rdtsc_ordered();

	if (stat < NR_MM_HISTOGRAMS)
		econ_count(stat, end - start);
	if (in_task() && current->fault_record)
		pftrace_note(current->fault_record, stat, start, end);
}

/* How long this task has been runnable while others had its CPU. */
static u64 cycles_waited(void)
{
	return mul_u64_u32_div(READ_ONCE(current->sched_info.run_delay), tsc_khz, NSEC_PER_MSEC);
}

void __mm_stats_fault_begin(struct mm_fault_record *record, unsigned int flags)
{
	/* A fault within a fault is a part of it. */
	if (current->fault_record)
		return;
	/* Until the fault ends, ->end is the wait that came before it. */
	*record = (struct mm_fault_record){ .end = cycles_waited() };
	record->start = rdtsc_ordered();
	current->fault_record = record;
	if (flags & FAULT_FLAG_INSTRUCTION)
		mm_stats_mark(MM_MARK_EXEC);
}

void __mm_stats_fault_end(void)
{
	struct mm_fault_record *record = current->fault_record;
	bool is_huge = record->marks & BIT_ULL(MM_MARK_HUGE_PAGE);
	u64 now = rdtsc_ordered(), waited = cycles_waited() - record->end;

	/* Another task's time slice would be the slowest fault under any policy. */
	record->end = now - min(waited, now - record->start);
	current->fault_record = NULL;
	econ_count(is_huge ? MM_STAT_HUGE_FAULT : MM_STAT_BASE_FAULT, record->end - record->start);
	pftrace_submit(record);
}

static int reset(struct econ_knob *knob, u64 value)
{
	int cpu, stat = ((void *)knob - (void *)shapes) / sizeof(shapes[0]);

	for_each_possible_cpu(cpu)
		memset(per_cpu(counts, cpu)[stat], 0, sizeof(counts[0]));
	return 0;
}

static int histogram_show(struct seq_file *m, void *unused)
{
	enum mm_stat stat = (unsigned long)m->private;

	for (int slot = 0; slot < FIRST_BIN + shape(stat, SHAPE_NBINS); slot++) {
		u64 sum = 0;
		int cpu;

		for_each_possible_cpu(cpu)
			sum += per_cpu(counts, cpu)[stat][slot];
		seq_put_decimal_ull(m, slot ? " " : "", sum);
	}
	seq_putc(m, '\n');
	return 0;
}

static int __init histograms_init(void)
{
	static const char * const suffixes[] = { "_min", "_width", "_nbins", "_is_exp" };
	static const struct econ_knob defaults[] __initconst = {
		[SHAPE_MIN]	= { 0, 0, U64_MAX, reset },
		[SHAPE_WIDTH]	= { 1000, 1, U64_MAX, reset },
		[SHAPE_NBINS]	= { 20, 1, MAX_BINS, reset },
		[SHAPE_IS_EXP]	= { 1, 0, 1, reset },
	};

	for (unsigned long stat = 0; stat < NR_MM_HISTOGRAMS; stat++) {
		memcpy(shapes[stat], defaults, sizeof(defaults));
		proc_create_single_data(names[stat], 0400, NULL, histogram_show, (void *)stat);
		for (int i = 0; i < NR_SHAPES; i++)
			econ_add_knob(names[stat], suffixes[i], &shapes[stat][i]);
	}
	econ_add_knob("mm_stats", "_enable", &enabled);
	return 0;
}
fs_initcall(histograms_init);
