// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/direct-segment: memory whose physical and virtual addresses differ by one
 * constant, as in a direct segment (Basu et al., ISCA 2013). No processor has the
 * registers for that, so it is mapped with small pages whose frames are computed.
 */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/miscdevice.h>
#include <linux/slab.h>

#include "pagetrap.h"

static unsigned long first_pfn, nr_pages;

static DEFINE_MUTEX(segment_lock);
/* While the device is open, the pages that its user has been given. */
static unsigned long *cleared;
/* Only ever compared. */
static struct mm_struct *owner;

static vm_fault_t segment_fault(struct vm_fault *vmf)
{
	if (vmf->pgoff >= nr_pages)
		return VM_FAULT_SIGBUS;
	vmf->page = pfn_to_page(first_pfn + vmf->pgoff);
	get_page(vmf->page);

	guard(mutex)(&segment_lock);
	if (!__test_and_set_bit(vmf->pgoff, cleared))
		clear_highpage(vmf->page);
	return 0;
}

/* Moving a part would give it a different offset from the rest. */
static int segment_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

static const struct vm_operations_struct segment_vm_ops = {
	.fault	= segment_fault,
	.mremap	= segment_mremap,
};

bool vma_is_direct_segment(struct vm_area_struct *vma)
{
	return vma->vm_ops == &segment_vm_ops;
}

bool mm_has_direct_segment(struct mm_struct *mm)
{
	return READ_ONCE(owner) == mm;
}

static int segment_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_pgoff)
		return -EINVAL;
	if (vma_pages(vma) > nr_pages)
		return -ENOMEM;
	if (cmpxchg(&owner, NULL, vma->vm_mm))
		return -EBUSY;
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &segment_vm_ops;
	return 0;
}

static int segment_open(struct inode *inode, struct file *file)
{
	unsigned long *bitmap = kvcalloc(BITS_TO_LONGS(nr_pages), sizeof(long), GFP_KERNEL);

	if (!bitmap)
		return -ENOMEM;
	if (!cmpxchg(&cleared, NULL, bitmap))
		return 0;
	kvfree(bitmap);
	return -EBUSY;
}

static int segment_release(struct inode *inode, struct file *file)
{
	WRITE_ONCE(owner, NULL);
	kvfree(xchg(&cleared, NULL));
	return 0;
}

static loff_t segment_llseek(struct file *file, loff_t offset, int whence)
{
	return fixed_size_llseek(file, offset, whence, PFN_PHYS(nr_pages));
}

static const struct file_operations segment_fops = {
	.open		= segment_open,
	.release	= segment_release,
	.mmap		= segment_mmap,
	.llseek		= segment_llseek,
};

static struct miscdevice segment_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "direct-segment",
	.fops	= &segment_fops,
	.mode	= 0600,
};

static int __init segment_init(void)
{
	phys_addr_t start, size;

	if (!reserve_mem_find_by_name("direct_segment", &start, &size) ||
	    PFN_DOWN(start + size) <= PFN_UP(start))
		return 0;
	first_pfn = PFN_UP(start);
	nr_pages = PFN_DOWN(start + size) - first_pfn;
	return misc_register(&segment_device);
}
device_initcall(segment_init);
