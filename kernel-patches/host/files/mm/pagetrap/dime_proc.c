// SPDX-License-Identifier: GPL-2.0
/* /proc/dime_config and /proc/dime_prp_config, with the original's keys and columns. */
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>

#include "dime.h"

#define MAX_INSTANCES	50

static DEFINE_MUTEX(instances_lock);
static struct dime *instances[MAX_INSTANCES];
static unsigned int nr_instances;

#define KEY(name, least, most)	{ #name, offsetof(struct dime_settings, name), least, most }

/* The limits keep a delay within two seconds. */
static const struct {
	const char *name;
	size_t offset;
	u64 least, most;
} keys[] = {
	KEY(latency_ns, 0, NSEC_PER_SEC / 2),
	KEY(bandwidth_bps, PAGE_SIZE * BITS_PER_BYTE, U64_MAX),
	KEY(local_npages, 0, U32_MAX),
	KEY(shared_link, 0, 1),
	KEY(trap_ns, 0, 10 * NSEC_PER_MSEC),
	KEY(kswapd_sleep_ms, 1, MSEC_PER_SEC),
	KEY(free_list_max_size, 0, U32_MAX),
};

struct dime_request {
	u64 id;
	unsigned long given;
	u64 values[ARRAY_SIZE(keys)];
	char policy[DIME_NAME_MAX];
	struct pagetrap_pids pids;
};

static int set(void *data, const char *name, char *value)
{
	struct dime_request *request = data;
	u64 ignored;

	if (!strcmp(name, "instance_id"))
		return kstrtou64(value, 10, &request->id);
	if (!strcmp(name, "page_fault_count"))
		return kstrtou64(value, 10, &ignored);
	if (!strcmp(name, "policy"))
		return strscpy(request->policy, value) > 0 ? 0 : -EINVAL;

	for (int i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcmp(name, keys[i].name))
			continue;
		request->given |= BIT(i);
		return pagetrap_parse_number(value, keys[i].least, keys[i].most,
					     &request->values[i]);
	}
	return -EINVAL;
}

static int apply(struct dime *dime, const struct dime_request *request)
{
	const struct pagetrap_pids *pids = &request->pids;
	struct dime_settings settings = dime->settings;
	struct dime_policy *earlier = settings.policy;
	int i, err;

	for_each_set_bit(i, &request->given, ARRAY_SIZE(keys))
		*(u64 *)((void *)&settings + keys[i].offset) = request->values[i];

	if (*request->policy) {
		err = dime_choose_policy(&settings, request->policy);
		if (err)
			return err;
	}

	/* Attaching is what a request is most likely to be refused for. */
	err = pagetrap_attach(&dime->pool, pids->mms, pids->nr) ?: dime_configure(dime, &settings);
	if (*request->policy)
		dime_put_policy(err ? settings.policy : earlier);
	if (!err && pids->mms)
		pagetrap_detach_others(&dime->pool, pids->mms, pids->nr);
	return err;
}

static int serve(const struct dime_request *request)
{
	struct dime *dime;
	int err;

	guard(mutex)(&instances_lock);
	if (request->id < nr_instances)
		return apply(instances[request->id], request);
	if (request->id > nr_instances)
		return -EINVAL;
	if (nr_instances == MAX_INSTANCES)
		return -ENOSPC;

	dime = dime_create();
	if (!dime)
		return -ENOMEM;
	err = apply(dime, request);
	if (err) {
		pagetrap_detach_others(&dime->pool, NULL, 0);
		pagetrap_pool_put(&dime->pool);
		return err;
	}
	instances[nr_instances++] = dime;
	return 0;
}

static ssize_t config_write(struct file *file, const char __user *buf, size_t count,
			    loff_t *pos)
{
	struct dime_request request = { .id = U64_MAX };
	int err = pagetrap_parse(file, buf, count, &request.pids, set, &request) ?:
		  serve(&request);

	pagetrap_put_pids(&request.pids);
	return err ?: count;
}

static void show_pids(struct seq_file *m, struct dime *dime)
{
	struct pid_namespace *ns = proc_pid_ns(file_inode(m->file)->i_sb);
	struct task_struct *task;

	guard(rcu)();
	for_each_process(task) {
		pid_t pid = task_tgid_nr_ns(task, ns);

		task_lock(task);
		if (pid && task->mm && pagetrap_pool_has(&dime->pool, task->mm))
			seq_printf(m, "%d,", pid);
		task_unlock(task);
	}
}

static void show_times(struct seq_file *m, const struct dime_counts *counts, u64 achieved,
		       u64 divisor)
{
	u64 work = counts->handler_ns + counts->policy_ns;
	/* A fault that is still waiting has added only its work so far. */
	u64 total = max(achieved, work);

	seq_printf(m, "%llu %llu %llu %llu %llu ", counts->handler_ns / divisor,
		   counts->policy_ns / divisor, (total - work) / divisor, work / divisor,
		   total / divisor);
}

static int config_show(struct seq_file *m, void *unused)
{
	seq_puts(m, "instance_id latency_ns bandwidth_bps local_npages page_fault_count ");
	seq_puts(m, "duplecate_pfs pc_pagefaults an_pagefaults ");
	seq_puts(m, "time_pfh time_ap time_inject time_pfh_ap time_pfh_ap_inject ");
	seq_puts(m, "time_pfh_ppf time_ap_ppf time_inject_ppf time_pfh_ap_ppf ");
	seq_puts(m, "time_pfh_ap_inject_ppf pid\n");

	guard(mutex)(&instances_lock);
	for (int id = 0; id < nr_instances; id++) {
		struct dime *dime = instances[id];
		const struct dime_settings *settings = &dime->settings;
		u64 faults, achieved = atomic64_read(&dime->achieved_ns);
		struct dime_counts counts;

		scoped_guard(spinlock, &dime->pool.lock)
			counts = dime->counts;
		faults = counts.cache_faults + counts.anon_faults;

		seq_printf(m, "%d %llu %llu %llu %llu %llu %llu %llu ", id, settings->latency_ns,
			   settings->bandwidth_bps, settings->local_npages, faults,
			   counts.duplicates, counts.cache_faults, counts.anon_faults);
		show_times(m, &counts, achieved, 1);
		show_times(m, &counts, achieved, faults ?: 1);
		show_pids(m, dime);
		seq_putc(m, '\n');
	}
	return 0;
}

static int policy_show(struct seq_file *m, void *unused)
{
	seq_puts(m, "instance_id policy shared_link trap_ns kswapd_sleep_ms free_list_max_size ");
	seq_puts(m, "resident evictions writebacks time_asked time_queued ");
	seq_puts(m, "inactive_pc inactive_an active_pc active_an\n");

	guard(mutex)(&instances_lock);
	for (int id = 0; id < nr_instances; id++) {
		struct dime *dime = instances[id];
		const struct dime_settings *settings = &dime->settings;
		const struct dime_counts *counts = &dime->counts;

		guard(spinlock)(&dime->pool.lock);
		seq_printf(m, "%d %s %llu %llu %llu %llu %llu %llu %llu %llu %llu", id,
			   settings->policy ? settings->policy->name :
					      dime_policy_names[settings->kind],
			   settings->shared_link, settings->trap_ns,
			   settings->kswapd_sleep_ms, settings->free_list_max_size,
			   dime->resident, counts->evictions, counts->writebacks,
			   counts->asked_ns, counts->queued_ns);
		for (int list = 0; list < NR_DIME_LISTS; list++)
			seq_printf(m, " %llu",
				   settings->kind == DIME_LRU ? dime->lengths[list] : 0);
		seq_putc(m, '\n');
	}
	return 0;
}

static int dime_open(struct inode *inode, struct file *file)
{
	return single_open(file, pde_data(inode), NULL);
}

static const struct proc_ops dime_proc_ops = {
	.proc_open	= dime_open,
	.proc_read	= seq_read,
	.proc_write	= config_write,
	.proc_lseek	= seq_lseek,
	.proc_release	= single_release,
};

static int __init dime_init(void)
{
	if (!proc_create_data("dime_config", 0600, NULL, &dime_proc_ops, config_show) ||
	    !proc_create_data("dime_prp_config", 0600, NULL, &dime_proc_ops, policy_show))
		return -ENOMEM;
	return 0;
}
device_initcall(dime_init);
