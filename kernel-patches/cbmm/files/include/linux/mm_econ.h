/* SPDX-License-Identifier: GPL-2.0 */
/* Cost-benefit memory management. See Documentation/admin-guide/mm/mm_econ.rst. */
#ifndef _LINUX_MM_ECON_H
#define _LINUX_MM_ECON_H

#include <linux/kobject.h>
#include <linux/mm_types.h>

struct seq_file;
struct vm_fault;

#ifdef CONFIG_MM_ECON

static inline void mm_econ_mm_init(struct mm_struct *mm)
{
	mm->econ = NULL;
}

int mm_econ_fork(struct mm_struct *mm, struct mm_struct *parent);
int mm_econ_exec(struct mm_struct *mm, struct mm_struct *old);
void mm_econ_mm_exit(struct mm_struct *mm);

/* These four tell of the current process's new mappings, without mmap_lock. */
void mm_econ_loaded(unsigned long bss_end);
void mm_econ_brk(unsigned long addr, unsigned long len);
void mm_econ_mmap(unsigned long addr, unsigned long len, unsigned long prot,
		  unsigned long flags, int fd, unsigned long pgoff);
void mm_econ_mremap(unsigned long addr, unsigned long len);
void mm_econ_munmap(struct mm_struct *mm, unsigned long start, unsigned long end);

ssize_t mm_econ_add_rows(struct mm_struct *mm, char *text);
void mm_econ_show_rows(struct seq_file *m, struct mm_struct *mm);
void mm_econ_show_ranges(struct seq_file *m, struct mm_struct *mm);

bool mm_econ_allows_huge_fault(struct vm_fault *vmf, gfp_t *gfp);
bool mm_econ_allows_promotion(void);
bool mm_econ_allows_compaction(void);
struct folio *asynczero_take(struct vm_area_struct *vma);
bool huge_addr_selects(struct vm_fault *vmf);

extern struct kobj_attribute huge_addr_attr, huge_addr_mode_attr;
extern struct kobj_attribute huge_addr_pid_attr, huge_addr_comm_attr;

#else

static inline void mm_econ_mm_init(struct mm_struct *mm) {}
static inline int mm_econ_fork(struct mm_struct *mm, struct mm_struct *parent) { return 0; }
static inline int mm_econ_exec(struct mm_struct *mm, struct mm_struct *old) { return 0; }
static inline void mm_econ_mm_exit(struct mm_struct *mm) {}
static inline void mm_econ_loaded(unsigned long bss_end) {}
static inline void mm_econ_brk(unsigned long addr, unsigned long len) {}
static inline void mm_econ_mmap(unsigned long addr, unsigned long len, unsigned long prot,
				unsigned long flags, int fd, unsigned long pgoff) {}
static inline void mm_econ_mremap(unsigned long addr, unsigned long len) {}
static inline void mm_econ_munmap(struct mm_struct *mm, unsigned long start, unsigned long end) {}
static inline bool mm_econ_allows_huge_fault(struct vm_fault *vmf, gfp_t *gfp) { return true; }
static inline bool mm_econ_allows_promotion(void) { return true; }
static inline bool mm_econ_allows_compaction(void) { return true; }
static inline struct folio *asynczero_take(struct vm_area_struct *vma) { return NULL; }
static inline bool huge_addr_selects(struct vm_fault *vmf) { return false; }

#endif /* CONFIG_MM_ECON */

#endif /* _LINUX_MM_ECON_H */
