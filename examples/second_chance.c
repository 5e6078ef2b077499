// SPDX-License-Identifier: GPL-2.0
/*
 * An eviction policy for far memory: FIFO, but a page that is in use goes round again.
 *
 * Give this file to exp00013 with --policy_file.
 */
#include <linux/dime.h>

/* Other threads may keep using the pages, so the search needs an end. */
#define MOST_CHANCES	1024

static struct pagetrap_page *choose_victim(struct dime *dime)
{
	for (int i = 0; i < MOST_CHANCES && dime_page_was_referenced(dime_front(dime)); i++)
		dime_move_to_back(dime, dime_front(dime));
	return dime_front(dime);
}

static struct dime_policy policy = {
	.name	= KBUILD_MODNAME,
	.owner	= THIS_MODULE,
	.victim	= choose_victim,
};
module_dime_policy(policy);

MODULE_DESCRIPTION("Second-chance eviction for far memory");
MODULE_LICENSE("GPL");
