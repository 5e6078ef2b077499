/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ECON_PROFILE_H
#define _MM_ECON_PROFILE_H

#include <linux/list.h>
#include <linux/maple_tree.h>
#include <linux/mutex.h>

#define ECON_MAX_ROWS		16384
#define ECON_MAX_CONDITIONS	16

struct seq_file;

enum econ_policy { ECON_HUGE, ECON_EAGER, NR_ECON_POLICIES };
enum econ_section { ECON_CODE, ECON_DATA, ECON_HEAP, ECON_MMAP };

enum econ_quantity {
	ECON_ADDR,
	ECON_SECTION_OFF,
	ECON_LEN,
	ECON_PROT,
	ECON_FLAGS,
	ECON_FD,
	ECON_OFF,
	NR_ECON_QUANTITIES
};

/* A new mapping, as a row sees it. */
struct econ_mapping {
	enum econ_section section;
	/* What ECON_SECTION_OFF counts from. */
	unsigned long base;
	/* By quantity, but for ECON_SECTION_OFF. */
	u64 args[NR_ECON_QUANTITIES];
};

struct econ_profile {
	/* Nests inside mmap_lock. Ranges may also be read under RCU. */
	struct mutex lock;
	struct list_head rows;
	unsigned int nr_rows;
	/* From addresses to benefits, as value entries. */
	struct maple_tree ranges[NR_ECON_POLICIES];
};

struct econ_profile *econ_profile_alloc(void);
struct econ_profile *econ_profile_copy(struct econ_profile *from, bool with_ranges);
void econ_profile_free(struct econ_profile *profile);

ssize_t econ_add_rows(struct econ_profile *profile, char *text);
void econ_evaluate(struct econ_profile *profile, const struct econ_mapping *mapping);
void econ_forget(struct econ_profile *profile, unsigned long start, unsigned long end);
unsigned long econ_total_bytes(void);

void econ_show_rows(struct seq_file *m, struct econ_profile *profile);
void econ_show_ranges(struct seq_file *m, struct econ_profile *profile);

static inline u64 econ_benefit(struct econ_profile *profile, enum econ_policy policy,
			       unsigned long addr)
{
	return profile ? xa_to_value(mtree_load(&profile->ranges[policy], addr)) : 0;
}

#endif /* _MM_ECON_PROFILE_H */
