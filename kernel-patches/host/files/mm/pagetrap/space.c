// SPDX-License-Identifier: GPL-2.0
/* Address spaces joining and leaving pools. */
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <asm/tlb.h>

#include "../internal.h"
#include "pagetrap.h"

void pagetrap_pool_init(struct pagetrap_pool *pool, const struct pagetrap_ops *ops)
{
	pool->ops = ops;
	kref_init(&pool->ref);
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->spaces);
}

void pagetrap_pool_put(struct pagetrap_pool *pool)
{
	kref_put(&pool->ref, pool->ops->release);
}

/* For callers whose locks do not keep the space in its pool. */
struct pagetrap_pool *pagetrap_lock_pool(struct pagetrap_space *space)
{
	struct pagetrap_pool *pool;

	guard(rcu)();
	while ((pool = rcu_dereference(space->pool))) {
		spin_lock(&pool->lock);
		if (pool == rcu_access_pointer(space->pool))
			break;
		spin_unlock(&pool->lock);
	}
	return pool;
}

/* The result lasts only while the mm is locked, or has no users. */
static struct pagetrap_pool *pool_of(struct mm_struct *mm)
{
	struct pagetrap_space *space = READ_ONCE(mm->pagetrap);

	return space ? rcu_dereference_raw(space->pool) : NULL;
}

bool pagetrap_pool_has(struct pagetrap_pool *pool, struct mm_struct *mm)
{
	return pool_of(mm) == pool;
}

pgprot_t __pagetrap_page_prot(struct vm_area_struct *vma, pgprot_t prot)
{
	struct pagetrap_pool *pool = pool_of(vma->vm_mm);

	if (!pool || !pagetrap_covers(vma))
		return prot;
	/* mprotect() does not flush an entry that was closed already. */
	if (pool->primes)
		flush_tlb_mm_range(vma->vm_mm, vma->vm_start, vma->vm_end, PAGE_SHIFT, false);
	return pgprot_modify(prot, PAGE_NONE);
}

static void stop_faults(struct mm_struct *mm)
{
	VMA_ITERATOR(vmi, mm, 0);
	struct vm_area_struct *vma;

	for_each_vma(vmi, vma)
		vma_start_write(vma);
}

/* Closes every page of an mm that is in a pool, and opens those of one that is not. */
static void reprotect(struct mm_struct *mm)
{
	VMA_ITERATOR(vmi, mm, 0);
	struct vm_area_struct *vma;
	struct mmu_gather tlb;

	tlb_gather_mmu(&tlb, mm);
	for_each_vma(vmi, vma) {
		unsigned long flags = 0;

		if (!pagetrap_covers(vma))
			continue;
		vma_set_page_prot(vma);
		if (vma_wants_manual_pte_write_upgrade(vma))
			flags = MM_CP_TRY_CHANGE_WRITABLE;
		change_protection(&tlb, vma, vma->vm_start, vma->vm_end, flags);
	}
	tlb_finish_mmu(&tlb);
}

static struct pagetrap_space *space_of(struct mm_struct *mm)
{
	struct pagetrap_space *space = mm->pagetrap;

	if (space)
		return space;
	space = kzalloc(sizeof(*space), GFP_KERNEL);
	if (!space)
		return NULL;
	space->mm = mm;
	xa_init(&space->threads);
	/* Truncation and the OOM reaper read this without mmap_lock. */
	smp_store_release(&mm->pagetrap, space);
	return space;
}

static int join(struct pagetrap_pool *pool, struct mm_struct *mm)
{
	struct pagetrap_space *space;

	mmap_assert_write_locked(mm);
	if (pool_of(mm))
		return pool_of(mm) == pool ? 0 : -EBUSY;

	stop_faults(mm);
	space = space_of(mm);
	if (!space)
		return -ENOMEM;
	space->private = kvzalloc(pool->private_size, GFP_KERNEL);
	if (!space->private)
		return -ENOMEM;
	if (pool->primes)
		inc_tlb_flush_pending(mm);

	kref_get(&pool->ref);
	scoped_guard(spinlock, &pool->lock) {
		list_add_tail(&space->link, &pool->spaces);
		rcu_assign_pointer(space->pool, pool);
	}
	reprotect(mm);
	return 0;
}

/* The mm can take no fault. */
static void leave(struct pagetrap_pool *pool, struct mm_struct *mm)
{
	struct pagetrap_space *space = mm->pagetrap;

	__pagetrap_unmap(mm, 0, TASK_SIZE_MAX);
	scoped_guard(spinlock, &pool->lock) {
		list_del(&space->link);
		RCU_INIT_POINTER(space->pool, NULL);
	}
	if (pool->primes) {
		flush_tlb_mm(mm);
		dec_tlb_flush_pending(mm);
	}
	kvfree(space->private);
	pagetrap_pool_put(pool);
}

/* Refuses all of them if one is in another pool. */
int pagetrap_attach(struct pagetrap_pool *pool, struct mm_struct **mms, unsigned int nr)
{
	int err = 0;

	for (int i = 0; i < nr; i++)
		if (pool_of(mms[i]) && pool_of(mms[i]) != pool)
			return -EBUSY;

	for (int i = 0; i < nr && !err; i++) {
		if (mmap_write_lock_killable(mms[i]))
			return -EINTR;
		err = join(pool, mms[i]);
		mmap_write_unlock(mms[i]);
	}
	return err;
}

/* An mm that has no users left is about to leave by itself. */
static struct mm_struct *get_other(struct pagetrap_pool *pool, struct mm_struct **mms,
				   unsigned int nr)
{
	struct pagetrap_space *space;

	guard(spinlock)(&pool->lock);
	list_for_each_entry(space, &pool->spaces, link) {
		int i = 0;

		while (i < nr && mms[i] != space->mm)
			i++;
		if (i == nr && mmget_not_zero(space->mm))
			return space->mm;
	}
	return NULL;
}

/* Lets every process go but those in @mms. The caller has a reference to @pool. */
void pagetrap_detach_others(struct pagetrap_pool *pool, struct mm_struct **mms,
			    unsigned int nr)
{
	struct mm_struct *mm;

	while ((mm = get_other(pool, mms, nr))) {
		mmap_write_lock(mm);
		if (pool_of(mm) == pool) {
			stop_faults(mm);
			leave(pool, mm);
			reprotect(mm);
		}
		mmap_write_unlock(mm);
		mmput(mm);
	}
}

int __pagetrap_fork(struct mm_struct *mm, struct mm_struct *parent)
{
	struct pagetrap_pool *pool = pool_of(parent);

	return pool ? join(pool, mm) : 0;
}

int __pagetrap_exec(struct mm_struct *mm, struct mm_struct *old)
{
	struct pagetrap_pool *pool;
	int err = 0;

	/* Held throughout, so that a pool that is being emptied cannot miss @mm. */
	mmap_read_lock(old);
	pool = pool_of(old);
	if (pool) {
		mmap_write_lock_nested(mm, SINGLE_DEPTH_NESTING);
		err = join(pool, mm);
		mmap_write_unlock(mm);
	}
	mmap_read_unlock(old);
	return err;
}

void __pagetrap_mm_exit(struct mm_struct *mm)
{
	struct pagetrap_space *space = mm->pagetrap;
	unsigned long pid;
	void *insn;

	if (pool_of(mm))
		leave(pool_of(mm), mm);
	/* Kernel threads that borrowed the mm leave theirs behind. */
	xa_for_each(&space->threads, pid, insn)
		kfree(insn);
	xa_destroy(&space->threads);
	WRITE_ONCE(mm->pagetrap, NULL);
	kfree(space);
}
