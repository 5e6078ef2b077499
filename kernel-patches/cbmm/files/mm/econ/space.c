// SPDX-License-Identifier: GPL-2.0
/* Keeps a process's profile in step with its address space. */
#include <linux/mm.h>
#include <linux/mm_econ.h>
#include <linux/mman.h>
#include <linux/sched.h>
#include <linux/seq_file.h>

#include "econ.h"

#define PLAIN_PROT	(PROT_READ | PROT_WRITE)
#define PLAIN_FLAGS	(MAP_PRIVATE | MAP_ANONYMOUS)

static int inherit(struct mm_struct *mm, struct mm_struct *from, bool with_ranges)
{
	struct econ_profile *profile = from ? READ_ONCE(from->econ) : NULL;

	if (!profile)
		return 0;
	mm->econ = econ_profile_copy(profile, with_ranges);
	return mm->econ ? 0 : -ENOMEM;
}

int mm_econ_fork(struct mm_struct *mm, struct mm_struct *parent)
{
	return inherit(mm, parent, true);
}

int mm_econ_exec(struct mm_struct *mm, struct mm_struct *old)
{
	return inherit(mm, old, false);
}

void mm_econ_mm_exit(struct mm_struct *mm)
{
	econ_profile_free(mm->econ);
	mm->econ = NULL;
}

static void mapped(enum econ_section section, unsigned long base, unsigned long addr,
		   unsigned long len, unsigned long prot, unsigned long flags, int fd,
		   unsigned long pgoff)
{
	struct econ_profile *profile = READ_ONCE(current->mm->econ);
	const struct econ_mapping mapping = {
		.section = section,
		.base = base,
		.args = {
			[ECON_ADDR] = addr,
			[ECON_LEN] = len,
			[ECON_PROT] = prot,
			[ECON_FLAGS] = flags,
			[ECON_FD] = fd,
			[ECON_OFF] = pgoff,
		},
	};

	if (!profile || !len)
		return;
	econ_evaluate(profile, &mapping);
	econ_page_eagerly(profile, PAGE_ALIGN_DOWN(addr), PAGE_ALIGN(addr + len));
}

void mm_econ_loaded(unsigned long bss_end)
{
	struct mm_struct *mm = current->mm;

	if (mm->start_code < mm->end_code)
		mapped(ECON_CODE, mm->start_code, mm->start_code, mm->end_code - mm->start_code,
		       PROT_READ | PROT_EXEC, MAP_PRIVATE, -1, 0);
	if (mm->start_data < bss_end)
		mapped(ECON_DATA, mm->start_data, mm->start_data, bss_end - mm->start_data,
		       PLAIN_PROT, MAP_PRIVATE, -1, 0);
}

void mm_econ_brk(unsigned long addr, unsigned long len)
{
	mapped(ECON_HEAP, current->mm->start_brk, addr, len, PLAIN_PROT, PLAIN_FLAGS, -1, 0);
}

void mm_econ_mmap(unsigned long addr, unsigned long len, unsigned long prot,
		  unsigned long flags, int fd, unsigned long pgoff)
{
	/* The loader's are the code and data sections. */
	if (!current->in_execve)
		mapped(ECON_MMAP, current->mm->mmap_base, addr, len, prot, flags, fd, pgoff);
}

void mm_econ_mremap(unsigned long addr, unsigned long len)
{
	mm_econ_mmap(addr, len, PLAIN_PROT, PLAIN_FLAGS, -1, 0);
}

void mm_econ_munmap(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct econ_profile *profile = READ_ONCE(mm->econ);

	if (profile)
		econ_forget(profile, start, end);
}

ssize_t mm_econ_add_rows(struct mm_struct *mm, char *text)
{
	if (!READ_ONCE(mm->econ)) {
		struct econ_profile *profile = econ_profile_alloc();

		if (!profile)
			return -ENOMEM;
		if (cmpxchg(&mm->econ, NULL, profile))
			econ_profile_free(profile);
	}
	return econ_add_rows(READ_ONCE(mm->econ), text);
}

void mm_econ_show_rows(struct seq_file *m, struct mm_struct *mm)
{
	struct econ_profile *profile = READ_ONCE(mm->econ);

	seq_puts(m, "POLICY,SECTION,BENEFIT,CONDITIONS...\n");
	if (profile)
		econ_show_rows(m, profile);
}

void mm_econ_show_ranges(struct seq_file *m, struct mm_struct *mm)
{
	struct econ_profile *profile = READ_ONCE(mm->econ);

	seq_puts(m, "POLICY,START,END,SIZE,BENEFIT\n");
	if (profile)
		econ_show_ranges(m, profile);
}
