// SPDX-License-Identifier: GPL-2.0
/* Gives one process huge pages at chosen addresses, so that their worth can be measured. */
#include <linux/kobject.h>
#include <linux/mm.h>
#include <linux/mm_econ.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#define MAX_NUMBERS	200

enum mode { MODE_PAGE, MODE_BELOW, MODE_ABOVE, MODE_RANGES };

struct addresses {
	unsigned int nr;
	unsigned long at[MAX_NUMBERS];
};

static DEFINE_RWLOCK(settings_lock);
static enum mode mode;
static struct addresses addresses;
static struct pid *target_pid;
static char target_comm[TASK_COMM_LEN];

static bool is_target(void)
{
	char comm[TASK_COMM_LEN];

	get_task_comm(comm, current->group_leader);
	guard(read_lock)(&settings_lock);
	return task_tgid(current) == target_pid || (*target_comm && !strcmp(comm, target_comm));
}

static bool is_chosen(unsigned long addr)
{
	const unsigned long *at = addresses.at;

	guard(read_lock)(&settings_lock);
	switch (mode) {
	case MODE_PAGE:
		return addr == (at[0] & HPAGE_PMD_MASK);
	case MODE_BELOW:
		return addr < at[0];
	case MODE_ABOVE:
		return addr >= at[0];
	default:
		for (int i = 0; i + 1 < addresses.nr; i += 2) {
			if (at[i] <= addr && addr < at[i + 1])
				return true;
		}
		return false;
	}
}

bool huge_addr_selects(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;

	return READ_ONCE(addresses.nr) && vma->vm_mm == current->mm && vma_is_anonymous(vma) &&
	       is_target() && is_chosen(vmf->address & HPAGE_PMD_MASK) &&
	       thp_vma_allowable_order(vma, vma->vm_flags, TVA_IN_PF, PMD_ORDER);
}

static ssize_t huge_addr_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	int len = 0;

	guard(read_lock)(&settings_lock);
	for (int i = 0; i < addresses.nr; i++)
		len += sysfs_emit_at(buf, len, "%s%lu", !i ? "" : i % 2 ? " " : ";",
				     addresses.at[i]);
	return len + sysfs_emit_at(buf, len, "\n");
}

static ssize_t huge_addr_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			       size_t count)
{
	struct addresses *new __free(kfree) = kzalloc(sizeof(*new), GFP_KERNEL);
	char *text __free(kfree) = kstrdup(buf, GFP_KERNEL);
	char *rest = text, *word;

	if (!new || !text)
		return -ENOMEM;
	while ((word = strsep(&rest, " ;\n"))) {
		if (*word && (new->nr == MAX_NUMBERS || kstrtoul(word, 0, &new->at[new->nr++])))
			return -EINVAL;
	}
	if (new->nr > 1 && new->nr % 2)
		return -EINVAL;
	guard(write_lock)(&settings_lock);
	addresses = *new;
	return count;
}

static ssize_t huge_addr_mode_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(read_lock)(&settings_lock);
	return sysfs_emit(buf, "%u\n", mode);
}

static ssize_t huge_addr_mode_store(struct kobject *kobj, struct kobj_attribute *attr,
				    const char *buf, size_t count)
{
	unsigned int new;

	if (kstrtouint(buf, 0, &new) || new > MODE_RANGES)
		return -EINVAL;
	guard(write_lock)(&settings_lock);
	mode = new;
	return count;
}

static ssize_t huge_addr_pid_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(read_lock)(&settings_lock);
	return sysfs_emit(buf, "%d\n", pid_vnr(target_pid));
}

static ssize_t huge_addr_pid_store(struct kobject *kobj, struct kobj_attribute *attr,
				   const char *buf, size_t count)
{
	struct pid *pid;
	int nr;

	if (kstrtoint(buf, 0, &nr))
		return -EINVAL;
	pid = find_get_pid(nr);
	if (nr && !pid)
		return -ESRCH;
	scoped_guard(write_lock, &settings_lock)
		swap(pid, target_pid);
	put_pid(pid);
	return count;
}

static ssize_t huge_addr_comm_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(read_lock)(&settings_lock);
	return sysfs_emit(buf, "%s\n", target_comm);
}

static ssize_t huge_addr_comm_store(struct kobject *kobj, struct kobj_attribute *attr,
				    const char *buf, size_t count)
{
	guard(write_lock)(&settings_lock);
	strscpy(target_comm, buf);
	*strchrnul(target_comm, '\n') = '\0';
	return count;
}

struct kobj_attribute huge_addr_attr = __ATTR_RW(huge_addr);
struct kobj_attribute huge_addr_mode_attr = __ATTR_RW(huge_addr_mode);
struct kobj_attribute huge_addr_pid_attr = __ATTR_RW(huge_addr_pid);
struct kobj_attribute huge_addr_comm_attr = __ATTR_RW(huge_addr_comm);
