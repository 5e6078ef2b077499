/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A page of a trapped address space is "closed", with a PROT_NONE entry, until
 * a fault "opens" it. The space's pool decides how long it stays open.
 *
 * Trapped VMAs have PAGE_NONE as their vm_page_prot, so whatever maps a page
 * (fault-around, migration, swap, copy-on-write) leaves it closed, and needs no
 * hook. Which pages are open is recorded here, never in the entries.
 *
 * Lock order: mmap_lock or a VMA's lock, pool->lock, the page table lock.
 *
 * A record is dropped before its page is unmapped or moved. So while pool->lock
 * is held, the tables above any recorded page exist, and can be walked without
 * that mm's mmap_lock.
 */
#ifndef _MM_PAGETRAP_H
#define _MM_PAGETRAP_H

#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/pagetrap.h>
#include <linux/rbtree.h>
#include <linux/xarray.h>

/* Address spaces that compete for open pages. */
struct pagetrap_pool {
	const struct pagetrap_ops *ops;
	struct kref ref;
	/* Covers the spaces, their records and the owner's own state. */
	spinlock_t lock;
	struct list_head spaces;
	/* The size of each space's private area. */
	size_t private_size;
	/* Whether miss() may answer PAGETRAP_PRIME. */
	bool primes;
};

struct pagetrap_space {
	struct mm_struct *mm;
	/* Changes only with the mm and all of its VMAs locked for writing. */
	struct pagetrap_pool __rcu *pool;
	struct list_head link;
	struct rb_root pages;
	/* Each thread's last faulting instruction, by pid. */
	struct xarray threads;
	void *private;
};

/* The record of a page that is admitted, held or both. */
struct pagetrap_page {
	struct rb_node node;
	struct pagetrap_space *space;
	unsigned long addr;
	/* A thread whose instruction cannot complete without it. */
	pid_t holder;
	bool admitted;

	/* For the pool's owner, while the page is admitted. */
	u8 list;
	u32 slot;
	struct list_head link;
};

struct pagetrap_fault {
	struct vm_area_struct *vma;
	unsigned int flags;
	bool in_page_cache;
	u64 began;
	/* If miss() sets this, wait() follows. */
	u64 deadline;
};

enum pagetrap_verdict {
	/* Open the page until pagetrap_evict() or forget(). */
	PAGETRAP_ADMIT,
	/* Open it and keep no record. */
	PAGETRAP_IGNORE,
	/* Load it into this CPU's TLB, and leave it closed. */
	PAGETRAP_PRIME,
};

/**
 * struct pagetrap_ops - what a pool's owner decides
 * @miss: a fault on a page that is not admitted
 * @repeat: optional; a fault on one that is, or that this instruction just missed
 * @forget: optional; an admitted page is being unmapped
 * @unmapped: optional; all of a range's pages have been forgotten
 * @wait: lets the fault's deadline pass
 * @release: frees the pool, after an RCU grace period
 *
 * All but the last two are called with the pool's lock held.
 */
struct pagetrap_ops {
	enum pagetrap_verdict (*miss)(struct pagetrap_pool *pool, struct pagetrap_page *page,
				      struct pagetrap_fault *fault);
	void (*repeat)(struct pagetrap_pool *pool);
	void (*forget)(struct pagetrap_pool *pool, struct pagetrap_page *page);
	void (*unmapped)(struct pagetrap_pool *pool, struct pagetrap_space *space,
			 unsigned long start, unsigned long end);
	void (*wait)(struct pagetrap_pool *pool, struct pagetrap_fault *fault);
	void (*release)(struct kref *ref);
};

static inline bool pagetrap_covers(struct vm_area_struct *vma)
{
	return !(vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP | VM_HUGETLB |
				  VM_SHADOW_STACK)) && !vma_is_dax(vma);
}

/* entry.c */
void pagetrap_split(struct vm_area_struct *vma, unsigned long addr);
bool pagetrap_in_page_cache(struct vm_area_struct *vma, unsigned long addr);
void pagetrap_open(struct vm_area_struct *vma, unsigned long addr);
void pagetrap_prime(struct vm_area_struct *vma, unsigned long addr, bool write);
bool pagetrap_close(struct pagetrap_page *page);
bool pagetrap_was_referenced(struct pagetrap_page *page);

/* fault.c */
bool pagetrap_evict(struct pagetrap_page *page);
void pagetrap_evict_range(struct pagetrap_space *space, unsigned long start,
			  unsigned long end);

/* space.c */
void pagetrap_pool_init(struct pagetrap_pool *pool, const struct pagetrap_ops *ops);
void pagetrap_pool_put(struct pagetrap_pool *pool);
struct pagetrap_pool *pagetrap_lock_pool(struct pagetrap_space *space);
bool pagetrap_pool_has(struct pagetrap_pool *pool, struct mm_struct *mm);
int pagetrap_attach(struct pagetrap_pool *pool, struct mm_struct **mms, unsigned int nr);
void pagetrap_detach_others(struct pagetrap_pool *pool, struct mm_struct **mms,
			    unsigned int nr);

/* segment.c */
bool vma_is_direct_segment(struct vm_area_struct *vma);
bool mm_has_direct_segment(struct mm_struct *mm);

/* settings.c */
#define PAGETRAP_MAX_PIDS	1000

/* The processes that a write named, if it had the key. */
struct pagetrap_pids {
	struct mm_struct **mms;
	unsigned int nr;
};

int pagetrap_parse(struct file *file, const char __user *buf, size_t count,
		   struct pagetrap_pids *pids,
		   int (*set)(void *settings, const char *key, char *value), void *settings);
int pagetrap_parse_number(const char *text, u64 least, u64 most, u64 *number);
void pagetrap_put_pids(struct pagetrap_pids *pids);

#endif /* _MM_PAGETRAP_H */
