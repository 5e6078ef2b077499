// SPDX-License-Identifier: GPL-2.0
/* Making a record from pages, or from an older record and the pages that changed. */
#include <kunit/visibility.h>

#include "desk.h"

int zsim_add_pack(struct writer *w, unsigned int first_page, const void *data,
		  unsigned int size)
{
	struct zsim_pack *pack = &w->desk->packs[w->nr_packs];
	int taken;

	*pack = (struct zsim_pack){ .first_page = first_page, .size = size };
	taken = zsim_pack_store(w->ar, w->desk, pack, data);
	if (taken < 0)
		return taken;

	/* What was counted as it was encoded has taken no room after all. */
	w->encoded_bytes -= min(size - taken, w->encoded_bytes);
	__set_bit(w->nr_packs++, w->new_packs);
	return 0;
}

static int flush_pack(struct writer *w)
{
	unsigned int len = w->out_len;

	w->out_len = 0;
	return len ? zsim_add_pack(w, w->out_first_page, w->desk->out, len) : 0;
}

static int add_entry(struct writer *w, unsigned int page, struct entry entry)
{
	u8 *out;

	if (w->out_len + LENGTH_BYTES + entry.len >= PAGE_SIZE) {
		int err = flush_pack(w);

		if (err)
			return err;
	}
	if (entry.len == PAGE_SIZE)
		return zsim_add_pack(w, page, entry.data, PAGE_SIZE);

	if (!w->out_len)
		w->out_first_page = page;
	out = w->desk->out + w->out_len;
	put_unaligned_le16(entry.len, out);
	memcpy(out + LENGTH_BYTES, entry.data, entry.len);
	w->out_len += LENGTH_BYTES + entry.len;
	return 0;
}

/* Adds @left pages from @page on, which lie together at @data. */
static int encode_pages(struct writer *w, unsigned int page, const void *data, unsigned int left)
{
	struct zsim_encoder *encoder = &w->desk->encoder;
	int err = 0;

	for (unsigned int nr; !err && left; left -= nr, page += nr, data += nr * PAGE_SIZE) {
		struct entry entry = { data, PAGE_SIZE };

		nr = w->ar->verbatim ? 1 : left;
		if (!w->ar->verbatim)
			entry.len = zsim_encode(encoder, data, &nr);

		if (!entry.len) {
			w->zero_pages += nr;
			bitmap_clear(w->nonzero, page, nr);
			continue;
		}
		if (entry.len == PAGE_SIZE) {
			w->raw_pages++;
		} else {
			entry.data = encoder->code;
			w->encoded_bytes += LENGTH_BYTES;
		}
		w->encoded_bytes += entry.len;
		err = add_entry(w, page, entry);
	}
	return err;
}

static void *address_of(const struct zsim_update *update, unsigned int page)
{
	return update->address ? update->address(update->source, page) :
				 update->source + page * PAGE_SIZE;
}

static bool is_updated(struct writer *w, unsigned int from, unsigned int to)
{
	return find_next_bit(w->update->pages, to, from) < to;
}

/* Adds a run again, with its pages that changed. */
static int patch_run(struct writer *w, unsigned int first, struct entry entry)
{
	unsigned int page = first, nr = entry_pages(entry);
	int err = zsim_decode(entry.data, entry.len, w->desk->pages, nr, NULL);

	for_each_set_bit_from(page, w->update->pages, first + nr)
		memcpy(w->desk->pages[page - first], address_of(w->update, page), PAGE_SIZE);
	return err ?: encode_pages(w, first, w->desk->pages, nr);
}

/* Merges the update into pages [@page, @end), whose old pack is in the desk. */
static int merge(struct writer *w, const struct zsim_record *old,
		 const struct zsim_pack *pack, unsigned int page, unsigned int end)
{
	const u8 *pos = w->desk->in;

	for_each_set_bit_from(page, w->nonzero, end) {
		struct entry entry = {};
		unsigned int nr = 1;
		int err;

		if (test_bit(page, old->nonzero)) {
			entry = next_entry(pack, &pos);
			nr = entry_pages(entry);
		}
		if (!is_updated(w, page, page + nr))
			err = add_entry(w, page, entry);
		else if (nr > 1)
			err = patch_run(w, page, entry);
		else
			err = encode_pages(w, page, address_of(w->update, page), 1);
		if (err)
			return err;
		page += nr - 1;
	}
	return 0;
}

static int write_changes(struct writer *w, const struct zsim_record *old)
{
	unsigned int nr, start = 0;
	int err = 0;

	bitmap_or(w->nonzero, old->nonzero, w->update->pages, ZSIM_FRAME_PAGES);
	for (nr = 0; !err && nr < old->nr_packs; nr++) {
		const struct zsim_pack *pack = &old->packs[nr];
		unsigned int end = pack_end(old, nr);

		if (is_updated(w, start, end)) {
			__set_bit(nr, w->replaced_packs);
			err = zsim_pack_load(w->ar, pack, w->desk->in) ?:
			      merge(w, old, pack, start, end);
		} else {
			err = flush_pack(w);
			w->desk->packs[w->nr_packs++] = *pack;
		}
		start = end;
	}
	return err ?: flush_pack(w);
}

static unsigned int find_period(const struct zsim_update *update)
{
	unsigned int period = 1, page;

	if (!bitmap_full(update->pages, ZSIM_FRAME_PAGES) ||
	    !memchr_inv(address_of(update, 0), 0, PAGE_SIZE))
		return ZSIM_FRAME_PAGES;

	while (period <= ZSIM_MAX_PERIOD) {
		for (page = period; page < ZSIM_FRAME_PAGES; page++)
			if (memcmp(address_of(update, page), address_of(update, page - period),
				   PAGE_SIZE))
				break;
		if (page == ZSIM_FRAME_PAGES)
			return period;
		/* By Fine and Wilf's theorem, no period fits in what this one covered. */
		period = max(period, page - period) + 1;
	}
	return ZSIM_FRAME_PAGES;
}

/* Writes the update as if the frame's other pages were zero. */
static int write_afresh(struct writer *w, const struct zsim_update *update)
{
	unsigned int page;

	if (!w->ar->verbatim)
		w->period = find_period(update);
	bitmap_copy(w->nonzero, update->pages, ZSIM_FRAME_PAGES);
	bitmap_clear(w->nonzero, w->period, ZSIM_FRAME_PAGES - w->period);

	for_each_set_bit(page, update->pages, w->period) {
		void *data = address_of(update, page);
		unsigned int nr = 1;
		int err;

		while (page + nr < w->period && test_bit(page + nr, update->pages) &&
		       address_of(update, page + nr) == data + nr * PAGE_SIZE)
			nr++;
		err = encode_pages(w, page, data, nr);
		if (err)
			return err;
		page += nr - 1;
	}
	return flush_pack(w);
}

/* An update, over a frame that repeats the pages in the desk. */
struct overlay {
	struct writer *w;
	unsigned int nr_in_desk;
};

static void *overlay_address(void *source, unsigned int page)
{
	struct overlay *overlay = source;
	struct writer *w = overlay->w;

	return test_bit(page, w->update->pages) ? address_of(w->update, page) :
						  w->desk->pages[page % overlay->nr_in_desk];
}

static int write_over_periodic(struct writer *w, const struct zsim_record *old)
{
	/* The more pages lie together, the longer the runs that they can make. */
	struct overlay overlay = { w, rounddown(ZSIM_MAX_PERIOD, old->period) };
	DECLARE_BITMAP(all, ZSIM_FRAME_PAGES);
	const struct zsim_update whole = { all, overlay_address, &overlay };
	int err;

	bitmap_fill(all, ZSIM_FRAME_PAGES);
	bitmap_set(w->replaced_packs, 0, old->nr_packs);

	memset(w->desk->pages, 0, old->period * PAGE_SIZE);
	err = zsim_read_pages(w->ar, w->desk, old, 0, old->period, w->desk->pages, NULL);
	for (unsigned int page = old->period; page < overlay.nr_in_desk; page++)
		memcpy(w->desk->pages[page], w->desk->pages[page - old->period], PAGE_SIZE);
	return err ?: write_afresh(w, &whole);
}

static void free_packs(struct zsim_archive *ar, const struct zsim_pack *packs,
		       const unsigned long *which)
{
	unsigned int nr;

	for_each_set_bit(nr, which, ZSIM_FRAME_PAGES)
		zsim_pack_free(ar, &packs[nr]);
}

static struct zsim_record *alloc_record(struct writer *w)
{
	size_t size = record_size(w->nr_packs);
	struct zsim_record *record = kmalloc(size, GFP_KERNEL);

	if (!record)
		return ERR_PTR(-ENOMEM);
	bitmap_copy(record->nonzero, w->nonzero, ZSIM_FRAME_PAGES);
	record->period = w->period;
	record->nr_packs = w->nr_packs;
	record->evicted_at = 0;
	record->quick_returns = 0;
	memcpy(record->packs, w->desk->packs, flex_array_size(record, packs, w->nr_packs));
	atomic64_add(size, &w->ar->record_bytes);
	w->encoded_bytes += size;
	return record;
}

/* Gives up the desk. After an error, it also undoes what was written. */
struct zsim_record *zsim_finish_record(struct writer *w, int err)
{
	struct zsim_record *record = ERR_PTR(err);

	if (!err && w->nr_packs)
		record = alloc_record(w);
	if (IS_ERR(record))
		free_packs(w->ar, w->desk->packs, w->new_packs);
	mutex_unlock(&w->desk->lock);
	return record;
}

/* Replaces *@record by one with the updated pages, or leaves it as it was. */
int zsim_record_update(struct zsim_archive *ar, struct zsim_record **record,
		       const struct zsim_update *update)
{
	struct writer w = {
		.ar = ar, .desk = lock_desk(ar), .update = update, .period = ZSIM_FRAME_PAGES,
	};
	struct zsim_record *old = *record, *new;
	int err;

	if (!old)
		err = write_afresh(&w, update);
	else if (old->period < ZSIM_FRAME_PAGES)
		err = write_over_periodic(&w, old);
	else
		err = write_changes(&w, old);

	new = zsim_finish_record(&w, err);
	if (IS_ERR(new))
		return PTR_ERR(new);

	if (old) {
		free_packs(ar, old->packs, w.replaced_packs);
		zsim_release_record(ar, old);
	}
	*record = new;

	atomic64_add(bitmap_weight(update->pages, ZSIM_FRAME_PAGES), &ar->evicted_pages);
	atomic64_add(w.zero_pages, &ar->zero_pages);
	atomic64_add(w.raw_pages, &ar->raw_pages);
	atomic64_add(w.encoded_bytes, &ar->encoded_bytes);
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_update);

/* Whether @frame needs no record, in which case it is counted as evicted. */
bool zsim_archive_take_zeros(struct zsim_archive *ar, const void *frame)
{
	if (ar->verbatim || !zsim_is_zero(frame, ZSIM_FRAME_PAGES))
		return false;

	atomic64_add(ZSIM_FRAME_PAGES, &ar->evicted_pages);
	atomic64_add(ZSIM_FRAME_PAGES, &ar->zero_pages);
	return true;
}
