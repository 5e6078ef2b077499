// SPDX-License-Identifier: GPL-2.0
/*
 * Opening and closing page table entries. Both keep the write bit, so that they
 * cause no copy-on-write fault of their own.
 */
#include <linux/rmap.h>
#include <linux/uaccess.h>
#include <asm/futex.h>
#include <asm/tlbflush.h>

#include "../internal.h"
#include "pagetrap.h"

/* Returns NULL, with nothing locked, unless a small page is mapped at @addr. */
static pte_t *lock_entry(struct mm_struct *mm, unsigned long addr, spinlock_t **ptl)
{
	pmd_t *pmd = mm_find_pmd(mm, addr);
	pte_t *ptep = pmd ? pte_offset_map_lock(mm, pmd, addr, ptl) : NULL;

	if (ptep && !pte_present(ptep_get(ptep))) {
		pte_unmap_unlock(ptep, *ptl);
		return NULL;
	}
	return ptep;
}

/* pte_protnone() is always false without CONFIG_NUMA_BALANCING. */
static bool is_open(pte_t pte)
{
	return pte_flags(pte) & _PAGE_PRESENT;
}

static pte_t protect(struct mm_struct *mm, unsigned long addr, pte_t *ptep, pgprot_t prot)
{
	pte_t old = ptep_get_and_clear(mm, addr, ptep);
	pte_t pte = pte_modify(old, prot);

	if (pte_write(old))
		pte = pte_mkwrite_novma(pte);
	set_pte_at(mm, addr, ptep, pte);
	return pte;
}

static pgprot_t open_prot(struct vm_area_struct *vma)
{
	return vm_get_page_prot(vma->vm_flags & ~VM_SHARED);
}

static void flush(struct mm_struct *mm, unsigned long addr)
{
	flush_tlb_mm_range(mm, addr, addr + PAGE_SIZE, PAGE_SHIFT, false);
}

/* A huge entry stays closed. Splitting it gives closed small ones. */
void pagetrap_split(struct vm_area_struct *vma, unsigned long addr)
{
	pmd_t *pmd = mm_find_pmd(vma->vm_mm, addr);

	if (pmd && pmd_trans_huge(pmdp_get_lockless(pmd)))
		split_huge_pmd(vma, pmd, addr);
}

bool pagetrap_in_page_cache(struct vm_area_struct *vma, unsigned long addr)
{
	struct folio *folio;
	spinlock_t *ptl;
	pte_t *ptep;
	bool cached;

	if (vma_is_anonymous(vma))
		return false;
	ptep = lock_entry(vma->vm_mm, addr, &ptl);
	if (!ptep)
		return true;
	folio = vm_normal_folio(vma, addr, ptep_get(ptep));
	cached = folio && !folio_test_anon(folio);
	pte_unmap_unlock(ptep, ptl);
	return cached;
}

/* If reclaim has taken the page meanwhile, the access simply faults again. */
void pagetrap_open(struct vm_area_struct *vma, unsigned long addr)
{
	spinlock_t *ptl;
	pte_t *ptep = lock_entry(vma->vm_mm, addr, &ptl);

	if (!ptep)
		return;
	if (!is_open(ptep_get(ptep)))
		protect(vma->vm_mm, addr, ptep, open_prot(vma));
	pte_unmap_unlock(ptep, ptl);
}

/*
 * Leaves a TLB entry behind a closed page, so that the next fault on it is the
 * next page walk. The mm has a flush pending for as long as its pool does this,
 * which tells the rest of the kernel that closed entries may be cached.
 */
void pagetrap_prime(struct vm_area_struct *vma, unsigned long addr, bool write)
{
	u32 __user *word = (u32 __user *)addr;
	spinlock_t *ptl;
	pte_t *ptep = lock_entry(vma->vm_mm, addr, &ptl);
	u32 value;

	if (!ptep)
		return;
	protect(vma->vm_mm, addr, ptep, open_prot(vma));
	pagefault_disable();
	/* Exchanging zero for zero is a write that changes nothing. */
	if (write)
		futex_atomic_cmpxchg_inatomic(&value, word, 0, 0);
	else
		__get_user(value, word);
	pagefault_enable();
	protect(vma->vm_mm, addr, ptep, PAGE_NONE);
	pte_unmap_unlock(ptep, ptl);
}

/* Returns whether the page is dirty. */
bool pagetrap_close(struct pagetrap_page *page)
{
	struct mm_struct *mm = page->space->mm;
	spinlock_t *ptl;
	pte_t *ptep = lock_entry(mm, page->addr, &ptl);
	pte_t pte;

	if (!ptep)
		return false;
	pte = ptep_get(ptep);
	if (is_open(pte)) {
		pte = protect(mm, page->addr, ptep, PAGE_NONE);
		flush(mm, page->addr);
	}
	pte_unmap_unlock(ptep, ptl);
	return pte_dirty(pte);
}

/* Since the last call, or since the page was opened. */
bool pagetrap_was_referenced(struct pagetrap_page *page)
{
	struct mm_struct *mm = page->space->mm;
	spinlock_t *ptl;
	pte_t *ptep = lock_entry(mm, page->addr, &ptl);
	bool young;

	if (!ptep)
		return false;
	young = is_open(ptep_get(ptep)) &&
		test_and_clear_bit(_PAGE_BIT_ACCESSED, (unsigned long *)ptep);
	/* A page whose translation stays cached would never be marked again. */
	if (young)
		flush(mm, page->addr);
	pte_unmap_unlock(ptep, ptl);
	return young;
}
