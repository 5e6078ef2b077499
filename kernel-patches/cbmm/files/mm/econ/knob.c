// SPDX-License-Identifier: GPL-2.0
/* Numbers in the top of /proc, where CBMM's tools look for them. */
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "econ.h"

static DEFINE_MUTEX(write_lock);

static int knob_show(struct seq_file *m, void *unused)
{
	struct econ_knob *knob = m->private;

	seq_printf(m, "%llu\n", READ_ONCE(knob->value));
	return 0;
}

static int knob_open(struct inode *inode, struct file *file)
{
	return single_open(file, knob_show, pde_data(inode));
}

static ssize_t knob_write(struct file *file, const char __user *from, size_t count, loff_t *pos)
{
	struct econ_knob *knob = pde_data(file_inode(file));
	u64 value;
	int err = kstrtou64_from_user(from, count, 0, &value);

	if (err)
		return err;
	if (value < knob->min || value > knob->max)
		return -ERANGE;

	guard(mutex)(&write_lock);
	err = knob->prepare ? knob->prepare(knob, value) : 0;
	if (err)
		return err;
	WRITE_ONCE(knob->value, value);
	return count;
}

static const struct proc_ops knob_ops = {
	.proc_open	= knob_open,
	.proc_read	= seq_read,
	.proc_write	= knob_write,
	.proc_lseek	= seq_lseek,
	.proc_release	= single_release,
};

void __init econ_add_knob(const char *name, const char *suffix, struct econ_knob *knob)
{
	char whole[64];

	snprintf(whole, sizeof(whole), "%s%s", name, suffix);
	proc_create_data(whole, 0644, NULL, &knob_ops, knob);
}
