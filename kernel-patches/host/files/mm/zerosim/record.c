// SPDX-License-Identifier: GPL-2.0
/*
 * Records: a bit for each zero page of a frame, and packs for the others.
 *
 * A pack of PAGE_SIZE bytes is one page as it is. Any other holds the codes
 * of successive non-zero pages, each after its 16-bit length. One page can
 * therefore be read or replaced at the cost of one pack, not of the frame.
 */
#include <kunit/visibility.h>

#include "desk.h"

#define MAX_DESKS	64U

int zsim_archive_init(struct zsim_archive *ar, const struct zerosim_config *config)
{
	unsigned int i;
	int err;

	ar->verbatim = config->flags & ZEROSIM_VERBATIM;
	ar->nr_desks = min(num_online_cpus(), MAX_DESKS);
	ar->desks = kvcalloc(ar->nr_desks, sizeof(*ar->desks), GFP_KERNEL);
	if (!ar->desks)
		return -ENOMEM;
	for (i = 0; i < ar->nr_desks; i++)
		mutex_init(&ar->desks[i].lock);
	spin_lock_init(&ar->recent_lock);

	err = ztier_init(&ar->tier, config->pool_limit, config->spill_limit);
	if (err)
		kvfree(ar->desks);
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_archive_init);

void zsim_archive_destroy(struct zsim_archive *ar)
{
	ztier_destroy(&ar->tier);
	kvfree(ar->desks);
}
EXPORT_SYMBOL_IF_KUNIT(zsim_archive_destroy);

u64 zsim_archive_bytes(struct zsim_archive *ar)
{
	return ztier_pool_bytes(&ar->tier) + atomic64_read(&ar->record_bytes);
}
EXPORT_SYMBOL_IF_KUNIT(zsim_archive_bytes);

/* Decodes those of an entry's pages that are in [@from, @to). It starts at @page. */
static int read_entry(struct zsim_desk *desk, struct entry entry, unsigned int page,
		      unsigned int from, unsigned int to, void *dest)
{
	unsigned int nr = min(entry_pages(entry), to - page);
	struct zsim_regular run = {};
	int err;

	if (page + nr <= from)
		return 0;
	if (page < from) {
		err = zsim_decode(entry.data, entry.len, desk->pages, nr, NULL);
		if (!err)
			memcpy(dest, desk->pages + (from - page), (page + nr - from) * PAGE_SIZE);
		return err;
	}

	run.before = bitmap_read(desk->was_regular, page, nr);
	err = zsim_decode(entry.data, entry.len, dest + (page - from) * PAGE_SIZE, nr, &run);
	bitmap_write(desk->regular, run.after, page, nr);
	return err;
}

static int read_pack(struct zsim_archive *ar, struct zsim_desk *desk,
		     const struct zsim_record *record, unsigned int nr,
		     unsigned int from, unsigned int to, void *dest)
{
	const struct zsim_pack *pack = &record->packs[nr];
	unsigned int page = pack->first_page;
	const u8 *pos = desk->in;
	int err;

	if (pack->size == PAGE_SIZE)
		return zsim_pack_load(ar, pack, dest + (page - from) * PAGE_SIZE);

	err = zsim_pack_load(ar, pack, desk->in);
	while (!err && page < to) {
		struct entry entry = next_entry(pack, &pos);

		err = read_entry(desk, entry, page, from, to, dest);
		page = find_next_bit(record->nonzero, to, page + entry_pages(entry));
	}
	return err;
}

/* For pages within the record's period. */
int zsim_read_pages(struct zsim_archive *ar, struct zsim_desk *desk,
		    const struct zsim_record *record, unsigned int from, unsigned int to,
		    void *dest, unsigned long *regular)
{
	unsigned int page = find_next_bit(record->nonzero, to, from);
	int err = 0;

	if (regular)
		bitmap_copy(desk->was_regular, regular, ZSIM_FRAME_PAGES);
	else
		bitmap_zero(desk->was_regular, ZSIM_FRAME_PAGES);
	bitmap_zero(desk->regular, ZSIM_FRAME_PAGES);

	for (unsigned int nr = 0; !err && page < to && nr < record->nr_packs; nr++) {
		unsigned int end = pack_end(record, nr);

		if (record->packs[nr].first_page >= to)
			break;
		if (end > page)
			err = read_pack(ar, desk, record, nr, from, min(end, to), dest);
	}
	if (regular)
		bitmap_copy(regular, desk->regular, ZSIM_FRAME_PAGES);
	return err;
}

/*
 * Reads pages [@from, @to) of a frame. Those that are zero must be so in @dest
 * already. With a whole frame, @regular may say which pages of @dest are
 * regular (see stride.h), and is kept true.
 */
int zsim_record_read(struct zsim_archive *ar, const struct zsim_record *record,
		     unsigned int from, unsigned int to, void *dest, unsigned long *regular)
{
	unsigned int first, head, nr;
	struct zsim_desk *desk;
	int err;

	if (!record && regular)
		bitmap_zero(regular, ZSIM_FRAME_PAGES);
	if (!record || (to == from + 1 && !zsim_record_has_page(record, from)))
		return 0;

	/* One period at most is decoded, in two parts if it wraps, and the rest copied. */
	first = from % record->period;
	nr = min_t(unsigned int, to - from, record->period);
	head = min(nr, record->period - first);

	desk = lock_desk(ar);
	err = zsim_read_pages(ar, desk, record, first, first + head, dest, regular) ?:
	      zsim_read_pages(ar, desk, record, 0, nr - head, dest + head * PAGE_SIZE, NULL);
	mutex_unlock(&desk->lock);

	for (; !err && nr < to - from; nr++)
		memcpy(dest + nr * PAGE_SIZE, dest + (nr - record->period) * PAGE_SIZE,
		       PAGE_SIZE);
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_read);

/* Fills in the bitmap of a whole frame's @nonzero pages. */
void zsim_record_pages(const struct zsim_record *record, unsigned long *nonzero)
{
	if (!record) {
		bitmap_zero(nonzero, ZSIM_FRAME_PAGES);
		return;
	}
	bitmap_copy(nonzero, record->nonzero, ZSIM_FRAME_PAGES);
	for (unsigned int page = record->period; page < ZSIM_FRAME_PAGES; page++)
		__assign_bit(page, nonzero, test_bit(page - record->period, nonzero));
}

/* Its packs are left alone. */
void zsim_release_record(struct zsim_archive *ar, struct zsim_record *record)
{
	atomic64_sub(record_size(record->nr_packs), &ar->record_bytes);
	kfree(record);
}

void zsim_record_free(struct zsim_archive *ar, struct zsim_record *record)
{
	unsigned int nr;

	if (!record)
		return;
	for (nr = 0; nr < record->nr_packs; nr++)
		zsim_pack_free(ar, &record->packs[nr]);
	zsim_release_record(ar, record);
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_free);
