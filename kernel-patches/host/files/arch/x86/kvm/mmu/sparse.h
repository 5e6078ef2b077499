/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Arrays with an element for each gfn of a slot, of which few are ever used.
 * A directory points to pages of elements, the leaves. One that is absent reads
 * as zeros. Leaves come and go under mmu_lock, held for write.
 */
#ifndef __KVM_X86_MMU_SPARSE_H
#define __KVM_X86_MMU_SPARSE_H

#include <linux/kvm_host.h>
#include <linux/vmalloc.h>

static inline void **kvm_sparse_alloc(unsigned long nr_leaves)
{
	return __vcalloc(nr_leaves, sizeof(void *), GFP_KERNEL_ACCOUNT);
}

static inline void kvm_sparse_free(void **directory, unsigned long nr_leaves)
{
	for (unsigned long i = 0; directory && i < nr_leaves; i++) {
		if (directory[i]) {
			free_page((unsigned long)directory[i]);
			cond_resched();
		}
	}
	vfree(directory);
}

/* @cache must hand out zeroed pages. */
static inline void kvm_sparse_populate(void **leaf, struct kvm_mmu_memory_cache *cache)
{
	if (*leaf)
		return;

	/* Readers without mmu_lock must see the zeros. Pairs with their READ_ONCE(). */
	smp_store_release(leaf, kvm_mmu_memory_cache_alloc(cache));
}

/* Frees a leaf that holds only zeros. Its array must have no readers without mmu_lock. */
static inline void kvm_sparse_trim(void **leaf)
{
	if (*leaf && !memchr_inv(*leaf, 0, PAGE_SIZE)) {
		free_page((unsigned long)*leaf);
		*leaf = NULL;
	}
}

#endif /* __KVM_X86_MMU_SPARSE_H */
