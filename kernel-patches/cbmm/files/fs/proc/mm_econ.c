// SPDX-License-Identifier: GPL-2.0
/* /proc/PID/mmap_filters and /proc/PID/mem_ranges */
#include <linux/mm_econ.h>
#include <linux/ptrace.h>
#include <linux/sched/mm.h>
#include <linux/seq_file.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "internal.h"

/* The file keeps to the mm that it was opened on, so it cannot follow a setuid exec. */
static int open_on_mm(struct inode *inode, struct file *file,
		      int (*show)(struct seq_file *, void *))
{
	struct mm_struct *mm = proc_mem_open(inode, PTRACE_MODE_READ);
	int err;

	if (IS_ERR_OR_NULL(mm))
		return mm ? PTR_ERR(mm) : -ESRCH;
	err = single_open(file, show, mm);
	if (err)
		mmdrop(mm);
	return err;
}

static struct mm_struct *mm_of(struct file *file)
{
	return ((struct seq_file *)file->private_data)->private;
}

static int release_mm(struct inode *inode, struct file *file)
{
	mmdrop(mm_of(file));
	return single_release(inode, file);
}

static int show_with(struct seq_file *m, void (*show)(struct seq_file *, struct mm_struct *))
{
	if (!mmget_not_zero(m->private))
		return -ESRCH;
	show(m, m->private);
	mmput(m->private);
	return 0;
}

static int filters_show(struct seq_file *m, void *unused)
{
	return show_with(m, mm_econ_show_rows);
}

static int filters_open(struct inode *inode, struct file *file)
{
	return open_on_mm(inode, file, filters_show);
}

static ssize_t filters_write(struct file *file, const char __user *from, size_t count, loff_t *pos)
{
	struct mm_struct *mm = mm_of(file);
	char *text = memdup_user_nul(from, umin(count, SZ_256K - 1));
	ssize_t ret = -ESRCH;

	if (IS_ERR(text))
		return PTR_ERR(text);
	if (mmget_not_zero(mm)) {
		ret = mm_econ_add_rows(mm, text);
		mmput(mm);
	}
	kfree(text);
	return ret;
}

const struct file_operations proc_mmap_filters_operations = {
	.open		= filters_open,
	.read		= seq_read,
	.write		= filters_write,
	.llseek		= seq_lseek,
	.release	= release_mm,
};

static int ranges_show(struct seq_file *m, void *unused)
{
	return show_with(m, mm_econ_show_ranges);
}

static int ranges_open(struct inode *inode, struct file *file)
{
	return open_on_mm(inode, file, ranges_show);
}

const struct file_operations proc_mem_ranges_operations = {
	.open		= ranges_open,
	.read		= seq_read,
	.llseek		= seq_lseek,
	.release	= release_mm,
};
