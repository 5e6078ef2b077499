// SPDX-License-Identifier: GPL-2.0
/*
 * Freeing the page tables that mapped a frame's small pages.
 *
 * This is khugepaged's retract_page_tables(), written with only what a module
 * can reach, so that the store also loads into a distribution's kernel.
 */
#include <linux/fs.h>
#include <linux/interval_tree_generic.h>
#include <linux/pgalloc.h>
#include <linux/smp.h>

#include <asm/tlbflush.h>

#include "store.h"

#define vma_first_pgoff(vma)	((vma)->vm_pgoff)
#define vma_last_pgoff(vma)	((vma)->vm_pgoff + vma_pages(vma) - 1)

/* Only for reading i_mmap, since vma_interval_tree_*() are not exported. */
INTERVAL_TREE_DEFINE(struct vm_area_struct, shared.rb, unsigned long,
		     shared.rb_subtree_last, vma_first_pgoff, vma_last_pgoff,
		     static __maybe_unused, mappers)

static pmd_t *find_pmd(struct mm_struct *mm, unsigned long addr)
{
	pgd_t *pgd = pgd_offset(mm, addr);
	p4d_t *p4d;
	pud_t *pud;

	if (!pgd_present(pgdp_get(pgd)))
		return NULL;
	p4d = p4d_offset(pgd, addr);
	if (!p4d_present(p4dp_get(p4d)))
		return NULL;
	pud = pud_offset(p4d, addr);
	return pud_present(pudp_get(pud)) ? pmd_offset(pud, addr) : NULL;
}

static void flush_this_cpu(void *unused)
{
	__flush_tlb_all();
}

/*
 * The IPI reaches the CPUs that have @mm loaded, even lazily, and waits out any
 * GUP-fast. Others may still cache the table under an ASID; the new generation
 * makes them flush that before they use it. Its increment is a full barrier,
 * which pairs with the one in switch_mm_irqs_off().
 */
static void flush_freed_table(struct mm_struct *mm)
{
	atomic64_inc_return(&mm->context.tlb_gen);
	on_each_cpu_mask(mm_cpumask(mm), flush_this_cpu, NULL, true);
}

static void free_table(struct rcu_head *head)
{
	pte_free(NULL, container_of(head, struct page, rcu_head));
}

static void retract_table(struct mm_struct *mm, unsigned long addr)
{
	pmd_t *pmd = find_pmd(mm, addr);
	spinlock_t *pml, *ptl;
	pmd_t table;

	if (!pmd || pmd_none(pmdp_get_lockless(pmd)))
		return;

	pml = pmd_lock(mm, pmd);
	ptl = pte_lockptr(mm, pmd);
	if (ptl != pml)
		spin_lock_nested(ptl, SINGLE_DEPTH_NESTING);
	table = pmdp_huge_get_and_clear(mm, addr, pmd);
	flush_freed_table(mm);
	if (ptl != pml)
		spin_unlock(ptl);
	spin_unlock(pml);

	mm_dec_nr_ptes(mm);
	/* pte_offset_map() holds only the RCU read lock. */
	call_rcu(&pmd_pgtable(table)->rcu_head, free_table);
}

/*
 * No mmap_lock is needed. The tables of the frame at @pgoff must be empty, and
 * they stay so because they are only filled under its lock, which is held.
 */
void zsim_retract_tables(struct address_space *mapping, pgoff_t pgoff)
{
	struct vm_area_struct *vma;

	i_mmap_lock_read(mapping);
	for (vma = mappers_iter_first(&mapping->i_mmap, pgoff, pgoff); vma;
	     vma = mappers_iter_next(vma, pgoff, pgoff))
		retract_table(vma->vm_mm,
			      vma->vm_start + ((pgoff - vma->vm_pgoff) << PAGE_SHIFT));
	i_mmap_unlock_read(mapping);
}
