/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ECON_ECON_H
#define _MM_ECON_ECON_H

#include <linux/mm_stats.h>

#include "profile.h"

/* A number in /proc, which root may set to anything from @min to @max. */
struct econ_knob {
	u64 value, min, max;
	/* Is called first, for one write at a time, and may refuse. */
	int (*prepare)(struct econ_knob *knob, u64 value);
};

void econ_add_knob(const char *name, const char *suffix, struct econ_knob *knob);
int econ_switch_timing(struct econ_knob *knob, u64 on);
void econ_count(enum mm_stat stat, u64 cycles);

void pftrace_note(struct mm_fault_record *record, enum mm_stat stat, u64 start, u64 end);
void pftrace_submit(const struct mm_fault_record *record);

void econ_page_eagerly(struct econ_profile *profile, unsigned long start, unsigned long end);
bool econ_allows_zeroing(unsigned long huge_pages, unsigned long recently_used);
bool asynczero_can_serve(struct vm_area_struct *vma);

#endif /* _MM_ECON_ECON_H */
