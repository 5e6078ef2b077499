// SPDX-License-Identifier: GPL-2.0
/*
 * Records: a bit for each zero page of a frame, and packs for the others.
 *
 * A pack of PAGE_SIZE bytes is one page as it is. Any other holds the codes
 * of successive non-zero pages, each after its 16-bit length. One page can
 * therefore be read or replaced at the cost of one pack, not of the frame.
 */
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/unaligned.h>
#include <kunit/visibility.h>

#include "codec.h"
#include "record.h"

#define LENGTH_BYTES	sizeof(u16)
#define MAX_DESKS	16U

/* Scratch space for one reader or writer. */
struct zsim_desk {
	struct mutex lock;	/* held by that user */
	struct zsim_encoder encoder;
	u8 in[PAGE_SIZE];
	u8 out[PAGE_SIZE];
	struct zsim_pack packs[ZSIM_FRAME_PAGES];
};

struct entry {
	const u8 *data;
	unsigned int len;
};

/* Builds a new record beside the old, which stays valid until success. */
struct writer {
	struct zsim_archive *ar;
	struct zsim_desk *desk;
	const struct zsim_update *update;
	DECLARE_BITMAP(nonzero, ZSIM_FRAME_PAGES);
	DECLARE_BITMAP(new_packs, ZSIM_FRAME_PAGES);
	DECLARE_BITMAP(replaced_packs, ZSIM_FRAME_PAGES);
	unsigned int nr_packs;
	unsigned int out_first_page, out_len;
	unsigned int zero_pages, raw_pages, encoded_bytes;
};

static const struct zsim_record no_record;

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

static struct zsim_desk *lock_desk(struct zsim_archive *ar)
{
	struct zsim_desk *desk = &ar->desks[raw_smp_processor_id() % ar->nr_desks];

	mutex_lock(&desk->lock);
	return desk;
}

static size_t record_size(unsigned int nr_packs)
{
	return kmalloc_size_roundup(struct_size_t(struct zsim_record, packs, nr_packs));
}

/* The page at which the next pack takes over. */
static unsigned int pack_end(const struct zsim_record *record, unsigned int pack)
{
	return pack + 1 < record->nr_packs ? record->packs[pack + 1].first_page :
					     ZSIM_FRAME_PAGES;
}

static struct entry next_entry(const struct zsim_pack *pack, const u8 **pos)
{
	struct entry entry = { *pos, PAGE_SIZE };

	if (pack->size != PAGE_SIZE) {
		entry.len = get_unaligned_le16(*pos);
		entry.data += LENGTH_BYTES;
	}
	*pos = entry.data + entry.len;
	return entry;
}

static int read_pack(struct zsim_archive *ar, struct zsim_desk *desk,
		     const struct zsim_record *record, unsigned int nr,
		     unsigned int from, unsigned int to, void *zeroed)
{
	const struct zsim_pack *pack = &record->packs[nr];
	unsigned int page = pack->first_page;
	const u8 *pos = desk->in;
	int err;

	if (pack->size == PAGE_SIZE)
		return ztier_load(&ar->tier, pack, zeroed + (page - from) * PAGE_SIZE);

	err = ztier_load(&ar->tier, pack, desk->in);
	for_each_set_bit_from(page, record->nonzero, to) {
		struct entry entry;

		if (err)
			break;
		entry = next_entry(pack, &pos);
		if (page >= from)
			err = zsim_decode(entry.data, entry.len,
					  zeroed + (page - from) * PAGE_SIZE);
	}
	return err;
}

/* Reads pages [@from, @to) of a frame into memory that holds only zeros. */
int zsim_record_read(struct zsim_archive *ar, const struct zsim_record *record,
		     unsigned int from, unsigned int to, void *zeroed)
{
	struct zsim_desk *desk;
	unsigned int page, nr;
	int err = 0;

	if (!record)
		return 0;

	page = find_next_bit(record->nonzero, to, from);
	if (page == to)
		return 0;

	desk = lock_desk(ar);
	for (nr = 0; !err && nr < record->nr_packs; nr++) {
		unsigned int end = pack_end(record, nr);

		if (record->packs[nr].first_page >= to)
			break;
		if (end > page)
			err = read_pack(ar, desk, record, nr, from, min(end, to), zeroed);
	}
	mutex_unlock(&desk->lock);
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_read);

static int add_pack(struct writer *w, unsigned int first_page, const void *data,
		    unsigned int size)
{
	struct zsim_pack *pack = &w->desk->packs[w->nr_packs];
	int err;

	*pack = (struct zsim_pack){ .first_page = first_page, .size = size };
	err = ztier_store(&w->ar->tier, pack, data);
	if (!err)
		__set_bit(w->nr_packs++, w->new_packs);
	return err;
}

static int flush_pack(struct writer *w)
{
	unsigned int len = w->out_len;

	w->out_len = 0;
	return len ? add_pack(w, w->out_first_page, w->desk->out, len) : 0;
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
		return add_pack(w, page, entry.data, PAGE_SIZE);

	if (!w->out_len)
		w->out_first_page = page;
	out = w->desk->out + w->out_len;
	put_unaligned_le16(entry.len, out);
	memcpy(out + LENGTH_BYTES, entry.data, entry.len);
	w->out_len += LENGTH_BYTES + entry.len;
	return 0;
}

static struct entry encode_entry(struct writer *w, unsigned int page)
{
	struct zsim_encoder *encoder = &w->desk->encoder;
	struct entry entry = { w->update->address(w->update->source, page), PAGE_SIZE };

	if (!w->ar->verbatim)
		entry.len = zsim_encode(encoder, entry.data);

	if (!entry.len) {
		w->zero_pages++;
	} else if (entry.len == PAGE_SIZE) {
		w->raw_pages++;
	} else {
		entry.data = encoder->code;
		w->encoded_bytes += LENGTH_BYTES;
	}
	w->encoded_bytes += entry.len;
	return entry;
}

/* Merges the update into pages [@page, @end), whose old pack is in the desk. */
static int merge(struct writer *w, const struct zsim_record *old,
		 const struct zsim_pack *pack, unsigned int page, unsigned int end)
{
	const u8 *pos = w->desk->in;

	for_each_set_bit_from(page, w->nonzero, end) {
		struct entry entry = {};
		int err;

		if (test_bit(page, old->nonzero))
			entry = next_entry(pack, &pos);
		if (test_bit(page, w->update->pages))
			entry = encode_entry(w, page);
		if (!entry.len) {
			__clear_bit(page, w->nonzero);
			continue;
		}
		err = add_entry(w, page, entry);
		if (err)
			return err;
	}
	return 0;
}

static int write_packs(struct writer *w, const struct zsim_record *old)
{
	unsigned int nr, start = 0;
	int err = 0;

	bitmap_or(w->nonzero, old->nonzero, w->update->pages, ZSIM_FRAME_PAGES);
	if (!old->nr_packs)
		err = merge(w, old, NULL, 0, ZSIM_FRAME_PAGES);

	for (nr = 0; !err && nr < old->nr_packs; nr++) {
		const struct zsim_pack *pack = &old->packs[nr];
		unsigned int end = pack_end(old, nr);

		if (find_next_bit(w->update->pages, end, start) < end) {
			__set_bit(nr, w->replaced_packs);
			err = ztier_load(&w->ar->tier, pack, w->desk->in) ?:
			      merge(w, old, pack, start, end);
		} else {
			err = flush_pack(w);
			w->desk->packs[w->nr_packs++] = *pack;
		}
		start = end;
	}
	return err ?: flush_pack(w);
}

static void free_packs(struct zsim_archive *ar, const struct zsim_pack *packs,
		       const unsigned long *which)
{
	unsigned int nr;

	for_each_set_bit(nr, which, ZSIM_FRAME_PAGES)
		ztier_free(&ar->tier, &packs[nr]);
}

static struct zsim_record *alloc_record(struct writer *w)
{
	size_t size = record_size(w->nr_packs);
	struct zsim_record *record = kmalloc(size, GFP_KERNEL);

	if (!record)
		return NULL;
	bitmap_copy(record->nonzero, w->nonzero, ZSIM_FRAME_PAGES);
	record->nr_packs = w->nr_packs;
	memcpy(record->packs, w->desk->packs, flex_array_size(record, packs, w->nr_packs));
	atomic64_add(size, &w->ar->record_bytes);
	w->encoded_bytes += size;
	return record;
}

static void release_record(struct zsim_archive *ar, struct zsim_record *record)
{
	atomic64_sub(record_size(record->nr_packs), &ar->record_bytes);
	kfree(record);
}

/* Replaces *@record by one with the updated pages, or leaves it as it was. */
int zsim_record_update(struct zsim_archive *ar, struct zsim_record **record,
		       const struct zsim_update *update)
{
	struct writer w = { .ar = ar, .update = update, .desk = lock_desk(ar) };
	struct zsim_record *old = *record, *new = NULL;
	int err;

	err = write_packs(&w, old ?: &no_record);
	if (!err && w.nr_packs) {
		new = alloc_record(&w);
		if (!new)
			err = -ENOMEM;
	}
	if (err)
		free_packs(ar, w.desk->packs, w.new_packs);
	mutex_unlock(&w.desk->lock);
	if (err)
		return err;

	if (old) {
		free_packs(ar, old->packs, w.replaced_packs);
		release_record(ar, old);
	}
	*record = new;

	atomic64_add(bitmap_weight(update->pages, ZSIM_FRAME_PAGES), &ar->evicted_pages);
	atomic64_add(w.zero_pages, &ar->zero_pages);
	atomic64_add(w.raw_pages, &ar->raw_pages);
	atomic64_add(w.encoded_bytes, &ar->encoded_bytes);
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_update);

void zsim_record_free(struct zsim_archive *ar, struct zsim_record *record)
{
	unsigned int nr;

	if (!record)
		return;
	for (nr = 0; nr < record->nr_packs; nr++)
		ztier_free(&ar->tier, &record->packs[nr]);
	release_record(ar, record);
}
EXPORT_SYMBOL_IF_KUNIT(zsim_record_free);

/* Returns the image of @record, to be kvfree()d: its bitmap, then each pack after its size. */
u8 *zsim_record_export(struct zsim_archive *ar, const struct zsim_record *record,
		       u64 *size)
{
	const struct zsim_pack *pack, *end = record->packs + record->nr_packs;
	u8 *image, *pos;

	*size = sizeof(record->nonzero);
	for (pack = record->packs; pack < end; pack++)
		*size += LENGTH_BYTES + pack->size;
	image = kvmalloc(*size, GFP_KERNEL);
	if (!image)
		return ERR_PTR(-ENOMEM);

	memcpy(image, record->nonzero, sizeof(record->nonzero));
	pos = image + sizeof(record->nonzero);
	for (pack = record->packs; pack < end; pack++) {
		int err = ztier_load(&ar->tier, pack, pos + LENGTH_BYTES);

		if (err) {
			kvfree(image);
			return ERR_PTR(err);
		}
		put_unaligned_le16(pack->size, pos);
		pos += LENGTH_BYTES + pack->size;
	}
	return image;
}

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

		if (!entry.len || page == ZSIM_FRAME_PAGES)
			return -EINVAL;
		pos = entry.data + entry.len;
		page = find_next_bit(nonzero, ZSIM_FRAME_PAGES, page + 1);
	}
	return page;
}

static int import_packs(struct writer *w, const u8 *pos, const u8 *end)
{
	int page = find_first_bit(w->nonzero, ZSIM_FRAME_PAGES);

	do {
		struct entry pack = checked_entry(pos, end);
		int next = check_pack(pack, w->nonzero, page);
		int err = next < 0 ? next : add_pack(w, page, pack.data, pack.len);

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
	struct writer w = { .ar = ar };
	struct zsim_record *record;
	int err;

	if (size < sizeof(w.nonzero))
		return ERR_PTR(-EINVAL);
	memcpy(w.nonzero, image, sizeof(w.nonzero));

	w.desk = lock_desk(ar);
	err = import_packs(&w, image + sizeof(w.nonzero), image + size);
	record = err ? ERR_PTR(err) : alloc_record(&w) ?: ERR_PTR(-ENOMEM);
	if (IS_ERR(record))
		free_packs(ar, w.desk->packs, w.new_packs);
	mutex_unlock(&w.desk->lock);
	return record;
}
