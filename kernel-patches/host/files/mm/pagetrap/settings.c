// SPDX-License-Identifier: GPL-2.0
/* Writes of the form "key=value key=value pid=1,2,3". */
#include <linux/capability.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "pagetrap.h"

#define MAX_WRITE	SZ_16K

int pagetrap_parse_number(const char *text, u64 least, u64 most, u64 *number)
{
	int err = kstrtou64(text, 10, number);

	if (err)
		return err;
	return *number < least || *number > most ? -ERANGE : 0;
}

/* Zero is the writer, so that it can join between fork() and exec(). */
static struct mm_struct *get_mm(pid_t pid)
{
	struct task_struct *task = pid ? find_get_task_by_vpid(pid) : get_task_struct(current);
	struct mm_struct *mm;

	if (!task)
		return NULL;
	mm = get_task_mm(task);
	put_task_struct(task);
	return mm;
}

static int get_pids(struct pagetrap_pids *pids, char *list)
{
	char *word;

	if (pids->mms)
		return -EINVAL;
	pids->mms = kcalloc(PAGETRAP_MAX_PIDS, sizeof(*pids->mms), GFP_KERNEL);
	if (!pids->mms)
		return -ENOMEM;

	while ((word = strsep(&list, ","))) {
		u64 pid;

		if (!*word)
			continue;
		if (pagetrap_parse_number(word, 0, INT_MAX, &pid))
			return -EINVAL;
		if (pids->nr == PAGETRAP_MAX_PIDS)
			return -E2BIG;
		pids->mms[pids->nr] = get_mm(pid);
		if (!pids->mms[pids->nr])
			return -ESRCH;
		pids->nr++;
	}
	return 0;
}

void pagetrap_put_pids(struct pagetrap_pids *pids)
{
	for (int i = 0; i < pids->nr; i++)
		mmput(pids->mms[i]);
	kfree(pids->mms);
}

/* Calls @set for each key but "pid". @pids must be put even after an error. */
int pagetrap_parse(struct file *file, const char __user *buf, size_t count,
		   struct pagetrap_pids *pids,
		   int (*set)(void *settings, const char *key, char *value), void *settings)
{
	char *text, *rest, *value;
	int err = 0;

	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	if (count > MAX_WRITE)
		return -E2BIG;
	text = memdup_user_nul(buf, count);
	if (IS_ERR(text))
		return PTR_ERR(text);

	rest = text;
	while (!err && (value = strsep(&rest, " \t\r\n"))) {
		const char *key;

		if (!*value)
			continue;
		key = strsep(&value, "=");
		if (!value)
			err = -EINVAL;
		else if (!strcmp(key, "pid"))
			err = get_pids(pids, value);
		else
			err = set(settings, key, value);
	}
	kfree(text);
	return err;
}
