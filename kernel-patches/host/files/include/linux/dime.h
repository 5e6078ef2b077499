/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Eviction policies for far memory, as modules.
 * See Documentation/admin-guide/mm/dime.rst.
 */
#ifndef _LINUX_DIME_H
#define _LINUX_DIME_H

#include <linux/device/driver.h>
#include <linux/list.h>
#include <linux/module.h>

#define DIME_NAME_MAX	32

struct dime;
struct pagetrap_page;

/**
 * struct dime_policy - which page leaves when local memory is full
 * @name: what policy= calls it; shorter than DIME_NAME_MAX
 * @owner: THIS_MODULE
 * @victim: returns a page of the instance's queue, which is not empty. It is
 *	called under a spinlock, and only it may use the functions below.
 * @link: for the list of policies
 */
struct dime_policy {
	const char *name;
	struct module *owner;
	struct pagetrap_page *(*victim)(struct dime *dime);
	struct list_head link;
};

int dime_register_policy(struct dime_policy *policy);
void dime_unregister_policy(struct dime_policy *policy);

#define module_dime_policy(policy) \
	module_driver(policy, dime_register_policy, dime_unregister_policy)

/* An instance's local pages form a queue, and arrive at its back. */
struct pagetrap_page *dime_front(struct dime *dime);
struct pagetrap_page *dime_back(struct dime *dime);
/* Returns NULL after the back. */
struct pagetrap_page *dime_next(struct dime *dime, struct pagetrap_page *page);
void dime_move_to_back(struct dime *dime, struct pagetrap_page *page);

unsigned long dime_page_address(struct pagetrap_page *page);
/* Whether the page was used since it arrived, or since this was last asked. */
bool dime_page_was_referenced(struct pagetrap_page *page);
/* A word for the policy's own use, which is zero when the page arrives. */
u32 *dime_page_private(struct pagetrap_page *page);

#endif /* _LINUX_DIME_H */
