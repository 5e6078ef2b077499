// SPDX-License-Identifier: GPL-2.0
/*
 * The image of a record: its bitmap, then each pack after its 16-bit size. In a
 * record that repeats, a size of zero and the period come before the packs.
 */
#include <kunit/visibility.h>

#include "desk.h"

#define PERIOD_BYTES	(LENGTH_BYTES + sizeof(u16))

/* Returns the image of @record, to be kvfree()d. */
u8 *zsim_record_export(struct zsim_archive *ar, const struct zsim_record *record,
		       u64 *size)
{
	const struct zsim_pack *pack, *end = record->packs + record->nr_packs;
	bool repeats = record->period < ZSIM_FRAME_PAGES;
	u8 *image, *pos;

	*size = sizeof(record->nonzero) + (repeats ? PERIOD_BYTES : 0);
	for (pack = record->packs; pack < end; pack++)
		*size += LENGTH_BYTES + pack->size;
	image = kvmalloc(*size, GFP_KERNEL);
	if (!image)
		return ERR_PTR(-ENOMEM);

	memcpy(image, record->nonzero, sizeof(record->nonzero));
	pos = image + sizeof(record->nonzero);
	if (repeats) {
		put_unaligned_le16(0, pos);
		put_unaligned_le16(record->period, pos + LENGTH_BYTES);
		pos += PERIOD_BYTES;
	}
	for (pack = record->packs; pack < end; pack++) {
		int err = zsim_pack_load(ar, pack, pos + LENGTH_BYTES);

		if (err) {
			kvfree(image);
			return ERR_PTR(err);
		}
		put_unaligned_le16(pack->size, pos);
		pos += LENGTH_BYTES + pack->size;
	}
	return image;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_export);

/* The bytes after a length at @pos, or none if they would pass @end. */
static struct entry checked_entry(const u8 *pos, const u8 *end)
{
	if (end - pos < LENGTH_BYTES || get_unaligned_le16(pos) > end - pos - LENGTH_BYTES)
		return (struct entry){};
	return (struct entry){ pos + LENGTH_BYTES, get_unaligned_le16(pos) };
}

/*
 * Returns the first non-zero page after a pack that starts at @page. Readers
 * trust a pack's lengths, so they are checked here; the codec checks its own.
 */
static int check_pack(struct entry pack, const unsigned long *nonzero, unsigned int page)
{
	const u8 *pos = pack.data, *end = pos + pack.len;

	if (!pack.len || pack.len > PAGE_SIZE)
		return -EINVAL;
	while (pos < end) {
		struct entry entry = pack.len == PAGE_SIZE ? pack : checked_entry(pos, end);
		unsigned int nr = entry_pages(entry);

		if (!entry.len || !nr || nr > ZSIM_MAX_RUN ||
		    find_next_zero_bit(nonzero, ZSIM_FRAME_PAGES, page) < page + nr)
			return -EINVAL;
		pos = entry.data + entry.len;
		page = find_next_bit(nonzero, ZSIM_FRAME_PAGES, page + nr);
	}
	return page;
}

static int import_packs(struct writer *w, const u8 *pos, const u8 *end)
{
	int page = find_first_bit(w->nonzero, ZSIM_FRAME_PAGES);

	if (end - pos >= PERIOD_BYTES && !get_unaligned_le16(pos)) {
		w->period = get_unaligned_le16(pos + LENGTH_BYTES);
		pos += PERIOD_BYTES;
		if (w->period > ZSIM_MAX_PERIOD ||
		    find_last_bit(w->nonzero, ZSIM_FRAME_PAGES) >= w->period)
			return -EINVAL;
	}

	do {
		struct entry pack = checked_entry(pos, end);
		int next = check_pack(pack, w->nonzero, page);
		int err = next < 0 ? next : zsim_add_pack(w, page, pack.data, pack.len);

		if (err)
			return err;
		pos = pack.data + pack.len;
		page = next;
	} while (pos < end);

	return page == ZSIM_FRAME_PAGES ? 0 : -EINVAL;
}

/* Undoes zsim_record_export(). Nothing about @image is trusted. */
struct zsim_record *zsim_record_import(struct zsim_archive *ar, const u8 *image,
				       size_t size)
{
	struct writer w = { .ar = ar, .period = ZSIM_FRAME_PAGES };

	if (size < sizeof(w.nonzero))
		return ERR_PTR(-EINVAL);
	memcpy(w.nonzero, image, sizeof(w.nonzero));

	w.desk = lock_desk(ar);
	return zsim_finish_record(&w, import_packs(&w, image + sizeof(w.nonzero), image + size));
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_import);
