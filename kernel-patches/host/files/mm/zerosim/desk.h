/* SPDX-License-Identifier: GPL-2.0 */
/* What the readers and the writers of records share. */
#ifndef _MM_ZEROSIM_DESK_H
#define _MM_ZEROSIM_DESK_H

#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/unaligned.h>

#include "codec.h"
#include "record.h"

#define LENGTH_BYTES	sizeof(u16)
#define ZSIM_MAX_PERIOD	ZSIM_MAX_RUN

/* Scratch space for one reader or writer. */
struct zsim_desk {
	struct mutex lock;	/* held by that user */
	struct zsim_encoder encoder;
	u8 in[PAGE_SIZE];
	u8 out[PAGE_SIZE];
	u8 twin[PAGE_SIZE];
	u8 pages[ZSIM_MAX_RUN][PAGE_SIZE] __aligned(sizeof(u64));
	struct zsim_pack packs[ZSIM_FRAME_PAGES];
	DECLARE_BITMAP(was_regular, ZSIM_FRAME_PAGES);
	DECLARE_BITMAP(regular, ZSIM_FRAME_PAGES);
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
	unsigned int period, nr_packs;
	unsigned int out_first_page, out_len;
	unsigned int zero_pages, raw_pages, encoded_bytes;
};

static inline struct zsim_desk *lock_desk(struct zsim_archive *ar)
{
	struct zsim_desk *desk = &ar->desks[raw_smp_processor_id() % ar->nr_desks];

	mutex_lock(&desk->lock);
	return desk;
}

static inline size_t record_size(unsigned int nr_packs)
{
	return kmalloc_size_roundup(struct_size_t(struct zsim_record, packs, nr_packs));
}

/* The page at which the next pack takes over. */
static inline unsigned int pack_end(const struct zsim_record *record, unsigned int pack)
{
	return pack + 1 < record->nr_packs ? record->packs[pack + 1].first_page :
					     ZSIM_FRAME_PAGES;
}

static inline struct entry next_entry(const struct zsim_pack *pack, const u8 **pos)
{
	struct entry entry = { *pos, PAGE_SIZE };

	if (pack->size != PAGE_SIZE) {
		entry.len = get_unaligned_le16(*pos);
		entry.data += LENGTH_BYTES;
	}
	*pos = entry.data + entry.len;
	return entry;
}

static inline unsigned int entry_pages(struct entry entry)
{
	return entry.len == PAGE_SIZE ? 1 : zsim_code_pages(entry.data, entry.len);
}

/* record.c */
int zsim_read_pages(struct zsim_archive *ar, struct zsim_desk *desk,
		    const struct zsim_record *record, unsigned int from, unsigned int to,
		    void *dest, unsigned long *regular);
void zsim_release_record(struct zsim_archive *ar, struct zsim_record *record);

/* share.c */
int zsim_pack_store(struct zsim_archive *ar, struct zsim_desk *desk, struct zsim_pack *pack,
		    const void *data);
int zsim_pack_load(struct zsim_archive *ar, const struct zsim_pack *pack, void *data);
void zsim_pack_free(struct zsim_archive *ar, const struct zsim_pack *pack);

/* writer.c */
int zsim_add_pack(struct writer *w, unsigned int first_page, const void *data,
		  unsigned int size);
struct zsim_record *zsim_finish_record(struct writer *w, int err);

#endif /* _MM_ZEROSIM_DESK_H */
