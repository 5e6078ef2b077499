/* SPDX-License-Identifier: GPL-2.0 */
/* How long faults and their parts take. See Documentation/admin-guide/mm/mm_econ.rst. */
#ifndef _LINUX_MM_STATS_H
#define _LINUX_MM_STATS_H

#include <linux/jump_label.h>
#include <linux/sched.h>
#include <linux/timex.h>

/* The kinds of work that are timed. */
enum mm_stat {
	MM_STAT_BASE_FAULT,
	MM_STAT_HUGE_FAULT,
	MM_STAT_HUGE_CLEARING,
	MM_STAT_COMPACTION,
	MM_STAT_RECLAIM,
	MM_STAT_PROMOTION,
	MM_STAT_ECON_COST,
	MM_STAT_ECON_BENEFIT,
	NR_MM_HISTOGRAMS,
	/* These are only for the record of a fault. */
	MM_STAT_ALLOCATION,
	MM_STAT_ALLOCATOR_ZEROING,
};

/* What a fault came to involve. User space knows these numbers. */
enum mm_fault_mark {
	MM_MARK_HUGE_PAGE,
	MM_MARK_VERY_HUGE_PAGE,
	MM_MARK_WP = 3,
	MM_MARK_EXEC,
	MM_MARK_NUMA,
	MM_MARK_SWAP,
	MM_MARK_NOT_ANON,
	MM_MARK_NOT_ANON_READ,
	MM_MARK_NOT_ANON_COW,
	MM_MARK_NOT_ANON_SHARED,
	MM_MARK_ZERO,
	MM_MARK_HUGE_ALLOC_FAILED,
	MM_MARK_HUGE_SPLIT,
	MM_MARK_CLEARED_MEM = 17,
	MM_MARK_ALLOC_FALLBACK,
	MM_MARK_ALLOC_FALLBACK_RETRY,
	MM_MARK_ALLOC_FALLBACK_RECLAIM,
	MM_MARK_ALLOC_FALLBACK_COMPACT,
	MM_MARK_ALLOC_PREZEROED,
	MM_MARK_ALLOC_NODE_RECLAIM,
};

/* As /proc/pftrace gives it. */
struct mm_fault_record {
	u64 marks;
	u64 start, end;
	u64 alloc_start, alloc_end;
	u64 alloc_zeroing_cycles;
	u64 clear_start, clear_end;
};

#ifdef CONFIG_MM_ECON

DECLARE_STATIC_KEY_FALSE(mm_stats_key);

void __mm_stats_end(enum mm_stat stat, u64 start);
void __mm_stats_fault_begin(struct mm_fault_record *record, unsigned int flags);
void __mm_stats_fault_end(void);

static inline u64 mm_stats_begin(void)
{
	return static_branch_unlikely(&mm_stats_key) ? rdtsc_ordered() : 0;
}

static inline void mm_stats_end(enum mm_stat stat, u64 start)
{
	if (static_branch_unlikely(&mm_stats_key) && start)
		__mm_stats_end(stat, start);
}

static inline void mm_stats_fault_begin(struct mm_fault_record *record, unsigned int flags)
{
	if (static_branch_unlikely(&mm_stats_key))
		__mm_stats_fault_begin(record, flags);
}

static inline void mm_stats_fault_end(struct mm_fault_record *record)
{
	/* The key may have been turned off meanwhile. */
	if (unlikely(current->fault_record == record))
		__mm_stats_fault_end();
}

static inline void mm_stats_mark(enum mm_fault_mark mark)
{
	if (static_branch_unlikely(&mm_stats_key) && in_task() && current->fault_record)
		current->fault_record->marks |= BIT_ULL(mark);
}

#else

static inline u64 mm_stats_begin(void) { return 0; }
static inline void mm_stats_end(enum mm_stat stat, u64 start) {}
static inline void mm_stats_fault_begin(struct mm_fault_record *record, unsigned int flags) {}
static inline void mm_stats_fault_end(struct mm_fault_record *record) {}
static inline void mm_stats_mark(enum mm_fault_mark mark) {}

#endif /* CONFIG_MM_ECON */

#endif /* _LINUX_MM_STATS_H */
