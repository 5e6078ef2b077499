/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hooks that let a process reach only some of its pages without a fault. See
 * mm/pagetrap/pagetrap.h. An mm that was never trapped pays one test for each.
 */
#ifndef _LINUX_PAGETRAP_H
#define _LINUX_PAGETRAP_H

#include <linux/mm_types.h>
#include <linux/timekeeping.h>

void pagetrap_fault_end(struct vm_area_struct *vma, unsigned long address,
			unsigned int flags, u64 began);
void __pagetrap_unmap(struct mm_struct *mm, unsigned long start, unsigned long end);
pgprot_t __pagetrap_page_prot(struct vm_area_struct *vma, pgprot_t prot);
int __pagetrap_fork(struct mm_struct *mm, struct mm_struct *parent);
int __pagetrap_exec(struct mm_struct *mm, struct mm_struct *old);
void __pagetrap_thread_exit(struct mm_struct *mm);
void __pagetrap_mm_exit(struct mm_struct *mm);

static inline void pagetrap_mm_init(struct mm_struct *mm)
{
#ifdef CONFIG_PAGETRAP
	mm->pagetrap = NULL;
#endif
}

static inline bool mm_has_pagetrap(struct mm_struct *mm)
{
#ifdef CONFIG_PAGETRAP
	return unlikely(mm && READ_ONCE(mm->pagetrap));
#else
	return false;
#endif
}

/* Returns what to give pagetrap_fault_end(), or zero if that is not needed. */
static inline u64 pagetrap_fault_begin(struct mm_struct *mm)
{
	return mm_has_pagetrap(mm) ? ktime_get_ns() : 0;
}

/* Call before the range's entries are cleared or moved. May sleep. */
static inline void pagetrap_unmap(struct mm_struct *mm, unsigned long start,
				  unsigned long end)
{
	if (mm_has_pagetrap(mm))
		__pagetrap_unmap(mm, start, end);
}

static inline pgprot_t pagetrap_page_prot(struct vm_area_struct *vma, pgprot_t prot)
{
	return mm_has_pagetrap(vma->vm_mm) ? __pagetrap_page_prot(vma, prot) : prot;
}

/* Both are locked for writing. */
static inline int pagetrap_fork(struct mm_struct *mm, struct mm_struct *parent)
{
	return mm_has_pagetrap(parent) ? __pagetrap_fork(mm, parent) : 0;
}

static inline int pagetrap_exec(struct mm_struct *mm, struct mm_struct *old)
{
	return mm_has_pagetrap(old) ? __pagetrap_exec(mm, old) : 0;
}

static inline void pagetrap_thread_exit(struct mm_struct *mm)
{
	if (mm_has_pagetrap(mm))
		__pagetrap_thread_exit(mm);
}

static inline void pagetrap_mm_exit(struct mm_struct *mm)
{
	if (mm_has_pagetrap(mm))
		__pagetrap_mm_exit(mm);
}

#endif /* _LINUX_PAGETRAP_H */
