// SPDX-License-Identifier: GPL-2.0
/* Eviction policies that modules provide, and what those may do. */
#include <linux/mutex.h>

#include "dime.h"

static DEFINE_MUTEX(policies_lock);
static LIST_HEAD(policies);

const char * const dime_policy_names[DIME_MODULE] = {
	[DIME_FIFO] = "fifo", [DIME_LRU] = "lru", [DIME_RANDOM] = "random",
};

static struct dime_policy *find_policy(const char *name)
{
	struct dime_policy *policy;

	lockdep_assert_held(&policies_lock);
	list_for_each_entry(policy, &policies, link)
		if (!strcmp(policy->name, name))
			return policy;
	return NULL;
}

int dime_register_policy(struct dime_policy *policy)
{
	if (!policy->name || strlen(policy->name) >= DIME_NAME_MAX || !policy->victim)
		return -EINVAL;

	guard(mutex)(&policies_lock);
	if (match_string(dime_policy_names, DIME_MODULE, policy->name) >= 0 ||
	    find_policy(policy->name))
		return -EEXIST;
	list_add(&policy->link, &policies);
	return 0;
}
EXPORT_SYMBOL_GPL(dime_register_policy);

/* No instance has the policy, since each holds its module. */
void dime_unregister_policy(struct dime_policy *policy)
{
	guard(mutex)(&policies_lock);
	list_del(&policy->link);
}
EXPORT_SYMBOL_GPL(dime_unregister_policy);

/* Puts the policy called @name in @settings. If it is a module's, that is now held. */
int dime_choose_policy(struct dime_settings *settings, const char *name)
{
	int built_in = match_string(dime_policy_names, DIME_MODULE, name);
	struct dime_policy *policy = NULL;

	if (built_in < 0) {
		guard(mutex)(&policies_lock);
		policy = find_policy(name);
		if (!policy || !try_module_get(policy->owner))
			return -EINVAL;
	}
	settings->kind = policy ? DIME_MODULE : built_in;
	settings->policy = policy;
	return 0;
}

void dime_put_policy(struct dime_policy *policy)
{
	if (policy)
		module_put(policy->owner);
}

struct pagetrap_page *dime_front(struct dime *dime)
{
	return dime_oldest(dime, 0);
}
EXPORT_SYMBOL_GPL(dime_front);

struct pagetrap_page *dime_back(struct dime *dime)
{
	return list_last_entry(&dime->lists[0], struct pagetrap_page, link);
}
EXPORT_SYMBOL_GPL(dime_back);

struct pagetrap_page *dime_next(struct dime *dime, struct pagetrap_page *page)
{
	return page == dime_back(dime) ? NULL : list_next_entry(page, link);
}
EXPORT_SYMBOL_GPL(dime_next);

void dime_move_to_back(struct dime *dime, struct pagetrap_page *page)
{
	dime_move(dime, page, 0);
}
EXPORT_SYMBOL_GPL(dime_move_to_back);

unsigned long dime_page_address(struct pagetrap_page *page)
{
	return page->addr;
}
EXPORT_SYMBOL_GPL(dime_page_address);

bool dime_page_was_referenced(struct pagetrap_page *page)
{
	return pagetrap_was_referenced(page);
}
EXPORT_SYMBOL_GPL(dime_page_was_referenced);

u32 *dime_page_private(struct pagetrap_page *page)
{
	return &page->slot;
}
EXPORT_SYMBOL_GPL(dime_page_private);
