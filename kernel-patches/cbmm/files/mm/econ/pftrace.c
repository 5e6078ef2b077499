// SPDX-License-Identifier: GPL-2.0
/* A record of each slow fault, and counts of the fast ones. */
#include <linux/hash.h>
#include <linux/kfifo.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "econ.h"

#define BUFFER_BYTES	SZ_16M
#define TALLY_BITS	9
/* Tells a tally that is in use from a free one, since a fault may have no marks. */
#define IN_USE		BIT_ULL(63)

/* A fault cannot allocate here, so this is a table of fixed size with open addressing. */
static struct tally {
	u64 marks;
	atomic64_t count;
} rejected[1 << TALLY_BITS];

static DECLARE_KFIFO_PTR(records, struct mm_fault_record);
static DEFINE_SPINLOCK(writer_lock);
static DEFINE_MUTEX(reader_lock);

static int prepare_trace(struct econ_knob *knob, u64 on);

static struct econ_knob enabled = { .max = 1, .prepare = prepare_trace };
static struct econ_knob threshold = { .value = 100000, .max = U64_MAX };
/* Under writer_lock. */
static struct econ_knob discarded;
/* Stays 0, since no fault is handled in an interrupt. */
static struct econ_knob interrupted;

static int prepare_trace(struct econ_knob *knob, u64 on)
{
	if (on && !knob->value) {
		void *buffer = records.kfifo.data ?: vmalloc(BUFFER_BYTES);

		if (!buffer)
			return -ENOMEM;
		guard(mutex)(&reader_lock);
		guard(spinlock)(&writer_lock);
		kfifo_init(&records, buffer, BUFFER_BYTES);
		memset(rejected, 0, sizeof(rejected));
		WRITE_ONCE(discarded.value, 0);
	}
	return econ_switch_timing(knob, on);
}

void pftrace_note(struct mm_fault_record *record, enum mm_stat stat, u64 start, u64 end)
{
	switch (stat) {
	case MM_STAT_ALLOCATION:
		record->alloc_start = record->alloc_start ?: start;
		record->alloc_end = end;
		break;
	case MM_STAT_ALLOCATOR_ZEROING:
		record->alloc_zeroing_cycles += end - start;
		break;
	case MM_STAT_HUGE_CLEARING:
		record->clear_start = start;
		record->clear_end = end;
		mm_stats_mark(MM_MARK_CLEARED_MEM);
		break;
	case MM_STAT_COMPACTION:
		mm_stats_mark(MM_MARK_ALLOC_FALLBACK_COMPACT);
		break;
	case MM_STAT_RECLAIM:
		mm_stats_mark(MM_MARK_ALLOC_FALLBACK_RECLAIM);
		break;
	default:
		break;
	}
}

static bool count_rejected(u64 marks)
{
	u32 first = hash_64(marks, TALLY_BITS);

	marks |= IN_USE;
	for (int i = 0; i < ARRAY_SIZE(rejected); i++) {
		struct tally *tally = &rejected[(first + i) % ARRAY_SIZE(rejected)];
		u64 owner = READ_ONCE(tally->marks) ?: cmpxchg(&tally->marks, 0, marks);

		if (!owner || owner == marks) {
			atomic64_inc(&tally->count);
			return true;
		}
	}
	return false;
}

void pftrace_submit(const struct mm_fault_record *record)
{
	bool is_slow = record->end - record->start >= READ_ONCE(threshold.value);

	if (!READ_ONCE(enabled.value) || (!is_slow && count_rejected(record->marks)))
		return;
	guard(spinlock)(&writer_lock);
	if (!is_slow || !kfifo_put(&records, *record))
		WRITE_ONCE(discarded.value, discarded.value + 1);
}

static ssize_t trace_read(struct file *file, char __user *to, size_t count, loff_t *pos)
{
	unsigned int copied = 0;

	if (count < sizeof(struct mm_fault_record))
		return -EINVAL;
	guard(mutex)(&reader_lock);
	if (!kfifo_initialized(&records))
		return 0;
	return kfifo_to_user(&records, to, umin(count, BUFFER_BYTES), &copied) ?: copied;
}

static const struct proc_ops trace_ops = {
	.proc_open	= nonseekable_open,
	.proc_read	= trace_read,
};

static int rejected_show(struct seq_file *m, void *unused)
{
	for (int i = 0; i < ARRAY_SIZE(rejected); i++) {
		u64 marks = READ_ONCE(rejected[i].marks);

		if (marks)
			seq_printf(m, "%llx:%lld ", marks & ~IN_USE,
				   atomic64_read(&rejected[i].count));
	}
	seq_putc(m, '\n');
	return 0;
}

static int __init pftrace_init(void)
{
	proc_create("pftrace", 0400, NULL, &trace_ops);
	proc_create_single("pftrace_rejected", 0400, NULL, rejected_show);
	econ_add_knob("pftrace", "_enable", &enabled);
	econ_add_knob("pftrace", "_threshold", &threshold);
	econ_add_knob("pftrace", "_discarded_from_error", &discarded);
	econ_add_knob("pftrace", "_discarded_from_interrupt", &interrupted);
	return 0;
}
fs_initcall(pftrace_init);
