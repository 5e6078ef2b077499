/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ZEROSIM_RECORD_H
#define _MM_ZEROSIM_RECORD_H

#include <linux/bitmap.h>
#include <linux/spinlock.h>
#include <uapi/linux/zerosim.h>

#include "ztier.h"

#define ZSIM_FRAME_PAGES	((unsigned int)(ZEROSIM_FRAME_SIZE / PAGE_SIZE))

/* What is kept of an evicted frame. A frame of zeros has no record: NULL. */
struct zsim_record {
	DECLARE_BITMAP(nonzero, ZSIM_FRAME_PAGES);
	u16 period:14;		/* only this many pages are kept, and then they repeat */
	u16 quick_returns:2;	/* in a row, each before the budget had turned over */
	u16 nr_packs;
	u32 evicted_at;		/* by the store's count of huge faults */
	struct zsim_pack packs[] __counted_by(nr_packs);
};

static inline bool zsim_record_has_page(const struct zsim_record *record, unsigned int page)
{
	return record && test_bit(page % record->period, record->nonzero);
}

/* Quick to decode, and small enough to keep beside its resident frame. */
static inline bool zsim_record_is_small(const struct zsim_record *record)
{
	return !record || record->nr_packs <= ZSIM_FRAME_PAGES / 16;
}

#define ZSIM_RECENT_PACKS	4096

struct zsim_recent {
	u64 hash;
	struct zsim_copy *copy;
};

/* Holds one store's records. Callers serialize the use of any one record. */
struct zsim_archive {
	struct ztier tier;
	bool verbatim;
	unsigned int nr_desks;
	struct zsim_desk *desks;

	spinlock_t recent_lock;
	struct zsim_recent recent[ZSIM_RECENT_PACKS];

	atomic64_t record_bytes;
	atomic64_t evicted_pages;
	atomic64_t zero_pages;
	atomic64_t raw_pages;
	atomic64_t encoded_bytes;
};

/*
 * New contents for some pages of a frame; @address is asked only for those.
 * Without it, the frame lies in one piece at @source.
 */
struct zsim_update {
	const unsigned long *pages;
	void *(*address)(void *source, unsigned int page);
	void *source;
};

int zsim_archive_init(struct zsim_archive *ar, const struct zerosim_config *config);
void zsim_archive_destroy(struct zsim_archive *ar);
u64 zsim_archive_bytes(struct zsim_archive *ar);
bool zsim_archive_take_zeros(struct zsim_archive *ar, const void *frame);

int zsim_record_update(struct zsim_archive *ar, struct zsim_record **record,
		       const struct zsim_update *update);
int zsim_record_read(struct zsim_archive *ar, const struct zsim_record *record,
		     unsigned int from, unsigned int to, void *dest, unsigned long *regular);
void zsim_record_pages(const struct zsim_record *record, unsigned long *nonzero);
void zsim_record_free(struct zsim_archive *ar, struct zsim_record *record);

u8 *zsim_record_export(struct zsim_archive *ar, const struct zsim_record *record,
		       u64 *size);
struct zsim_record *zsim_record_import(struct zsim_archive *ar, const u8 *image,
				       size_t size);

#endif /* _MM_ZEROSIM_RECORD_H */
