// SPDX-License-Identifier: GPL-2.0
/* A profile's rows, and the ranges of addresses to which they give a benefit. */
#include <linux/mm.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <kunit/visibility.h>

#include "profile.h"

enum comparison { BELOW, ABOVE, EQUAL };

static const char * const policies[] = { "huge", "eager" };
static const char * const sections[] = { "code", "data", "heap", "mmap" };
static const char * const comparisons[] = { "<", ">", "=" };
static const char * const quantities[] = {
	"addr", "section_off", "len", "prot", "flags", "fd", "off"
};

struct condition {
	enum econ_quantity quantity;
	enum comparison comparison;
	u64 value;
};

struct row {
	struct list_head link;
	enum econ_policy policy;
	enum econ_section section;
	u64 benefit;
	unsigned int nr_conditions;
	struct condition conditions[];
};

/* What a row's conditions leave of a mapping. */
struct clip {
	u64 start, end;
	bool has_floor, has_ceiling;
};

/* In all processes' rows. */
static atomic_long_t total_bytes;

unsigned long econ_total_bytes(void)
{
	return atomic_long_read(&total_bytes);
}

static size_t row_size(const struct row *row)
{
	return struct_size(row, conditions, row->nr_conditions);
}

struct econ_profile *econ_profile_alloc(void)
{
	struct econ_profile *profile = kzalloc(sizeof(*profile), GFP_KERNEL_ACCOUNT);

	if (!profile)
		return NULL;
	mutex_init(&profile->lock);
	INIT_LIST_HEAD(&profile->rows);
	for (int i = 0; i < NR_ECON_POLICIES; i++) {
		mt_init_flags(&profile->ranges[i], MT_FLAGS_LOCK_EXTERN | MT_FLAGS_USE_RCU);
		mt_set_external_lock(&profile->ranges[i], &profile->lock);
	}
	return profile;
}
EXPORT_SYMBOL_IF_KUNIT(econ_profile_alloc);

static void drop_rows(struct econ_profile *profile)
{
	struct row *row, *next;

	list_for_each_entry_safe(row, next, &profile->rows, link) {
		atomic_long_sub(row_size(row), &total_bytes);
		kfree(row);
	}
	INIT_LIST_HEAD(&profile->rows);
	profile->nr_rows = 0;
}

void econ_profile_free(struct econ_profile *profile)
{
	if (!profile)
		return;
	scoped_guard(mutex, &profile->lock) {
		drop_rows(profile);
		for (int i = 0; i < NR_ECON_POLICIES; i++)
			__mt_destroy(&profile->ranges[i]);
	}
	kfree(profile);
}
EXPORT_SYMBOL_IF_KUNIT(econ_profile_free);

static int append(struct econ_profile *profile, const struct row *row)
{
	struct row *copy;

	if (profile->nr_rows == ECON_MAX_ROWS)
		return -ENOSPC;
	copy = kmemdup(row, row_size(row), GFP_KERNEL_ACCOUNT);
	if (!copy)
		return -ENOMEM;
	list_add_tail(&copy->link, &profile->rows);
	profile->nr_rows++;
	atomic_long_add(row_size(row), &total_bytes);
	return 0;
}

struct econ_profile *econ_profile_copy(struct econ_profile *from, bool with_ranges)
{
	struct econ_profile *to = econ_profile_alloc();
	struct row *row;
	int err = 0;

	if (!to)
		return NULL;
	mutex_lock(&from->lock);
	mutex_lock_nested(&to->lock, SINGLE_DEPTH_NESTING);
	list_for_each_entry(row, &from->rows, link)
		err = err ?: append(to, row);
	for (int i = 0; with_ranges && i < NR_ECON_POLICIES; i++)
		err = err ?: __mt_dup(&from->ranges[i], &to->ranges[i], GFP_KERNEL_ACCOUNT);
	mutex_unlock(&to->lock);
	mutex_unlock(&from->lock);
	if (!err)
		return to;
	econ_profile_free(to);
	return NULL;
}
EXPORT_SYMBOL_IF_KUNIT(econ_profile_copy);

#define next_keyword(line, known) match_string(known, ARRAY_SIZE(known), strsep(line, ",") ?: "")

static int next_number(char **line, u64 *number)
{
	return kstrtou64(strsep(line, ",") ?: "", 0, number);
}

static int parse_row(char *line, struct row *row)
{
	int policy = next_keyword(&line, policies);
	int section = next_keyword(&line, sections);

	if (policy < 0 || section < 0 || next_number(&line, &row->benefit))
		return -EINVAL;
	row->policy = policy;
	row->section = section;

	for (row->nr_conditions = 0; line; row->nr_conditions++) {
		int quantity = next_keyword(&line, quantities);
		int comparison = next_keyword(&line, comparisons);
		u64 value;

		if (quantity < 0 || comparison < 0 || next_number(&line, &value) ||
		    row->nr_conditions == ECON_MAX_CONDITIONS)
			return -EINVAL;
		row->conditions[row->nr_conditions] =
			(struct condition){ quantity, comparison, value };
	}
	return 0;
}

/* Takes lines until one is wrong, and returns their length. A wrong first line drops all rows. */
ssize_t econ_add_rows(struct econ_profile *profile, char *text)
{
	DEFINE_RAW_FLEX(struct row, row, conditions, ECON_MAX_CONDITIONS);
	char *line, *end;
	int err = -EINVAL;

	guard(mutex)(&profile->lock);
	for (line = text; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		err = parse_row(line, row) ?: append(profile, row);
		if (err)
			break;
	}
	if (line > text)
		return line - text;
	if (err == -EINVAL)
		drop_rows(profile);
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(econ_add_rows);

static bool holds(const struct condition *condition, u64 actual)
{
	switch (condition->comparison) {
	case BELOW:
		return actual < condition->value;
	case ABOVE:
		return actual > condition->value;
	default:
		return actual == condition->value;
	}
}

static void narrow(struct clip *clip, struct condition by, const struct econ_mapping *mapping)
{
	if (by.quantity == ECON_SECTION_OFF && mapping->section == ECON_MMAP) {
		/* That section grows down. */
		by.value = mapping->base - umin(by.value, mapping->base);
		if (by.comparison != EQUAL)
			by.comparison = by.comparison == BELOW ? ABOVE : BELOW;
	} else if (by.quantity == ECON_SECTION_OFF) {
		by.value = size_add(mapping->base, by.value);
	}

	if (by.comparison != BELOW) {
		clip->start = max(clip->start, by.value);
		clip->has_floor = true;
	}
	if (by.comparison != ABOVE) {
		u64 end = size_add(by.value, by.comparison == EQUAL ? PAGE_SIZE : 0);

		clip->end = min(clip->end, end);
		clip->has_ceiling = true;
	}
}

static bool matches(const struct row *row, const struct econ_mapping *mapping, struct clip *clip)
{
	if (row->section != mapping->section)
		return false;
	for (int i = 0; i < row->nr_conditions; i++) {
		const struct condition *condition = &row->conditions[i];

		if (condition->quantity <= ECON_SECTION_OFF)
			narrow(clip, *condition, mapping);
		else if (!holds(condition, mapping->args[condition->quantity]))
			return false;
	}
	return clip->start < clip->end;
}

/* A benefit is only advice, so it is no error if there is no memory to record it. */
static void store(struct maple_tree *ranges, unsigned long start, unsigned long end, u64 benefit)
{
	MA_STATE(mas, ranges, start, end - 1);

	mas_store_gfp(&mas, benefit ? xa_mk_value(umin(benefit, LONG_MAX)) : NULL,
		      GFP_KERNEL_ACCOUNT);
}

/* Gives @benefit to the piece around @addr, unless it has one. Returns the piece's end. */
static unsigned long offer(struct maple_tree *ranges, unsigned long addr, const struct clip *clip,
			   u64 benefit)
{
	MA_STATE(mas, ranges, addr, addr);
	bool is_taken = mas_walk(&mas);
	unsigned long end = umin(mas.last, clip->end - 1) + 1;

	if (!is_taken)
		store(ranges, umax(mas.index, clip->start), end, benefit);
	return end;
}

void econ_forget(struct econ_profile *profile, unsigned long start, unsigned long end)
{
	guard(mutex)(&profile->lock);
	for (int i = 0; i < NR_ECON_POLICIES; i++)
		store(&profile->ranges[i], start, end, 0);
}

void econ_evaluate(struct econ_profile *profile, const struct econ_mapping *mapping)
{
	const struct clip whole = {
		.start = PAGE_ALIGN_DOWN(mapping->args[ECON_ADDR]),
		.end = PAGE_ALIGN(mapping->args[ECON_ADDR] + mapping->args[ECON_LEN]),
	};
	struct row *row;

	econ_forget(profile, whole.start, whole.end);
	guard(mutex)(&profile->lock);
	list_for_each_entry(row, &profile->rows, link) {
		struct maple_tree *ranges = &profile->ranges[row->policy];
		struct clip clip = whole;

		if (!matches(row, mapping, &clip))
			continue;
		if (!clip.has_floor && !clip.has_ceiling) {
			for (unsigned long addr = clip.start; addr < clip.end;)
				addr = offer(ranges, addr, &clip, row->benefit);
			break;
		}
		offer(ranges, clip.has_floor ? clip.start : clip.end - 1, &clip, row->benefit);
	}
}
EXPORT_SYMBOL_IF_KUNIT(econ_evaluate);

void econ_show_rows(struct seq_file *m, struct econ_profile *profile)
{
	struct row *row;

	guard(mutex)(&profile->lock);
	list_for_each_entry(row, &profile->rows, link) {
		seq_printf(m, "%s,%s,0x%llx", policies[row->policy], sections[row->section],
			   row->benefit);
		for (int i = 0; i < row->nr_conditions; i++) {
			const struct condition *condition = &row->conditions[i];

			seq_printf(m, ",%s,%s,0x%llx", quantities[condition->quantity],
				   comparisons[condition->comparison], condition->value);
		}
		seq_putc(m, '\n');
	}
}

void econ_show_ranges(struct seq_file *m, struct econ_profile *profile)
{
	guard(mutex)(&profile->lock);
	for (int i = 0; i < NR_ECON_POLICIES; i++) {
		MA_STATE(mas, &profile->ranges[i], 0, 0);
		void *entry;

		mas_for_each(&mas, entry, ULONG_MAX)
			seq_printf(m, "%s,0x%lx,0x%lx,0x%lx,0x%lx\n", policies[i], mas.index,
				   mas.last + 1, mas.last + 1 - mas.index, xa_to_value(entry));
	}
}
