// SPDX-License-Identifier: GPL-2.0
/* The codec and the records, on seeded random input. */
#include <linux/poison.h>
#include <linux/prandom.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>
#include <kunit/test.h>

#include "codec.h"
#include "record.h"

#define WORDS	(PAGE_SIZE / sizeof(u64))

enum shape { ZEROS, STRAY_WORDS, COLUMNS, BROKEN_COLUMNS, TEXT, NOISE, NR_SHAPES };

struct fixture {
	struct rnd_state rnd;
	struct zsim_encoder encoder;
	struct zsim_archive archive;
	struct zsim_record *record;
	DECLARE_BITMAP(regular, ZSIM_FRAME_PAGES);	/* of @recycled */
	u8 recycled[ZEROSIM_FRAME_SIZE] __aligned(8);
	u8 expected[ZEROSIM_FRAME_SIZE] __aligned(8);
	u8 staged[ZEROSIM_FRAME_SIZE] __aligned(8);
	u8 actual[ZEROSIM_FRAME_SIZE] __aligned(8);
};

static u32 below(struct fixture *f, u32 limit)
{
	return prandom_u32_state(&f->rnd) % limit;
}

/* Of any length and either sign, to reach every size of varint. */
static u64 any_word(struct fixture *f)
{
	s64 word;

	prandom_bytes_state(&f->rnd, &word, sizeof(word));
	return word >> below(f, 64);
}

static void fill_page(struct fixture *f, void *page, enum shape shape)
{
	u64 *words = memset(page, 0, PAGE_SIZE);
	unsigned int column, i;

	if (shape == COLUMNS || shape == BROKEN_COLUMNS) {
		for (column = 0; column < 8; column++) {
			u64 word = below(f, 4) ? any_word(f) : 0;
			u64 step = below(f, 2) ? any_word(f) : 0;

			for (i = column; i < WORDS; i += 8, word += step)
				words[i] = word;
		}
	}
	if (shape == STRAY_WORDS || shape == BROKEN_COLUMNS)
		for (i = 1 + below(f, 1 << below(f, 8)); i; i--)
			words[below(f, WORDS)] = any_word(f);
	if (shape == TEXT)
		for (i = 0; i < WORDS; i++)
			memcpy(&words[i], &"the quick brown fox jumps"[below(f, 16)], 8);
	if (shape == NOISE)
		prandom_bytes_state(&f->rnd, page, PAGE_SIZE);
}

/* Encodes the first expected page, checks the way back, returns the length. */
static unsigned int round_trip(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int nr = 1, len = zsim_encode(&f->encoder, f->expected, &nr);

	if (len == PAGE_SIZE)
		return len;

	memset(f->actual, len ? POISON_FREE : 0, PAGE_SIZE);
	if (len)
		KUNIT_ASSERT_EQ(test, zsim_decode(f->encoder.code, len, f->actual, 1, NULL), 0);
	KUNIT_ASSERT_MEMEQ(test, f->actual, f->expected, PAGE_SIZE);
	return len;
}

static void codec_restores_any_page(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int i, len;

	for (i = 0; i < 6000; i++) {
		enum shape shape = i % NR_SHAPES;

		fill_page(f, f->expected, shape);
		len = round_trip(test);
		if (shape != BROKEN_COLUMNS)
			KUNIT_ASSERT_EQ(test, len == PAGE_SIZE, shape == NOISE);
	}
}

static void codec_notices_one_word_anywhere(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 *words = (u64 *)f->expected;
	unsigned int i;

	KUNIT_EXPECT_EQ(test, round_trip(test), 0);
	for (i = 0; i < WORDS; words[i++] = 0) {
		words[i] = BIT_ULL(i % 63);
		KUNIT_EXPECT_LE(test, round_trip(test), 8);
	}
}

static void codec_shrinks_struct_pages_a_hundredfold(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 *words = (u64 *)f->expected;
	unsigned int i;

	for (i = 0; i < WORDS; i += 8) {
		words[i] = 0x0200000000000000;
		words[i + 1] = 0xffffea0123456008 + i * sizeof(u64);
		words[i + 2] = words[i + 1];
		words[i + 6] = 0xffffffff;
	}
	KUNIT_EXPECT_LE(test, round_trip(test), PAGE_SIZE / 100);
}

static void codec_keeps_malformed_codes_within_the_page(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int i, refused = 0;
	u8 code[64];

	for (i = 0; i < 2000; i++) {
		prandom_bytes_state(&f->rnd, code, sizeof(code));
		code[0] %= 4;
		refused += !!zsim_decode(code, below(f, sizeof(code)), f->actual, 1, NULL);
	}
	KUNIT_EXPECT_GT(test, refused, 1000);
	KUNIT_EXPECT_NULL(test, memchr_inv(f->actual + PAGE_SIZE, 0, SZ_1M));
}

static void *page_in(void *frame, unsigned int page)
{
	return frame + page * PAGE_SIZE;
}

/* Rewrites about one page in @one_in, with shapes up to @last_shape. */
static int update_some(struct fixture *f, unsigned int one_in, enum shape last_shape)
{
	DECLARE_BITMAP(pages, ZSIM_FRAME_PAGES) = {};
	struct zsim_update update = { pages, page_in, f->staged };
	unsigned int page;
	int err;

	for (page = 0; page < ZSIM_FRAME_PAGES; page++) {
		if (below(f, one_in))
			continue;
		fill_page(f, page_in(f->staged, page), below(f, last_shape + 1));
		__set_bit(page, pages);
	}

	err = zsim_record_update(&f->archive, &f->record, &update);
	if (!err)
		for_each_set_bit(page, pages, ZSIM_FRAME_PAGES)
			memcpy(page_in(f->expected, page), page_in(f->staged, page), PAGE_SIZE);
	return err;
}

static void assert_pages(struct kunit *test, unsigned int from, unsigned int to)
{
	struct fixture *f = test->priv;
	size_t size = (to - from) * PAGE_SIZE;
	int err;

	for (unsigned int page = from; page < to; page++)
		memset(page_in(f->actual, page - from),
		       zsim_record_has_page(f->record, page) ? POISON_FREE : 0, PAGE_SIZE);
	err = zsim_record_read(&f->archive, f->record, from, to, f->actual, NULL);
	KUNIT_ASSERT_EQ(test, err, 0);
	KUNIT_ASSERT_EQ(test, memcmp(f->actual, page_in(f->expected, from), size), 0);
}

/* An array of @size bytes an element, from any offset, with fields that step if they can. */
static void fill_array(struct fixture *f, u8 *frame, unsigned int size)
{
	unsigned int count = ZEROSIM_FRAME_SIZE / size + 2, phase = below(f, size);

	for (unsigned int field = 0, width; field < size; field += width) {
		u64 value = any_word(f), step = 0;

		width = 1 << below(f, 4);
		width = min(width, size - field);
		if (width >= 4 && !below(f, 3)) {
			value = BIT_ULL(8 * width - 1) + below(f, SZ_1M);
			step = (int)below(f, 1024) - 512;
		}
		for (unsigned int i = 0; i < count; i++, value += step) {
			for (unsigned int byte = 0; byte < width; byte++) {
				size_t at = (size_t)i * size + field + byte - phase;

				if (at < ZEROSIM_FRAME_SIZE)
					frame[at] = value >> 8 * byte;
			}
		}
	}
}

static void fill_periodic(struct fixture *f, u8 *frame, unsigned int period, enum shape least)
{
	for (unsigned int page = 0; page < ZSIM_FRAME_PAGES; page++) {
		if (page < period)
			fill_page(f, page_in(frame, page), least + below(f, NR_SHAPES - least));
		else
			memcpy(page_in(frame, page), page_in(frame, page - period), PAGE_SIZE);
	}
}

/* Makes a new record of the expected frame, and returns the bytes that it came to. */
static u64 store_whole(struct kunit *test)
{
	struct fixture *f = test->priv;
	DECLARE_BITMAP(all, ZSIM_FRAME_PAGES);
	struct zsim_update update = { all, NULL, f->expected };
	u64 before = atomic64_read(&f->archive.encoded_bytes);
	struct zsim_record *record = NULL;

	bitmap_fill(all, ZSIM_FRAME_PAGES);
	KUNIT_ASSERT_EQ(test, zsim_record_update(&f->archive, &record, &update), 0);
	zsim_record_free(&f->archive, f->record);
	f->record = record;
	assert_pages(test, 0, ZSIM_FRAME_PAGES);
	return atomic64_read(&f->archive.encoded_bytes) - before;
}

static void assert_some_ranges(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < 8; i++) {
		unsigned int from = below(f, ZSIM_FRAME_PAGES);
		unsigned int to = from + 1 + below(f, 1 << i);

		assert_pages(test, from, min(to, ZSIM_FRAME_PAGES));
	}
}

/* Passes the record through its image, changes a few pages, and checks all the way. */
static void exercise(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 size;
	u8 *image = zsim_record_export(&f->archive, f->record, &size);
	struct zsim_record *record;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, image);
	record = zsim_record_import(&f->archive, image, size);
	kvfree(image);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, record);
	zsim_record_free(&f->archive, f->record);
	f->record = record;
	assert_some_ranges(test);

	KUNIT_ASSERT_EQ(test, update_some(f, 16 << below(f, 8), NOISE), 0);
	assert_pages(test, 0, ZSIM_FRAME_PAGES);
	assert_some_ranges(test);
}

static void check_array(struct kunit *test, unsigned int size)
{
	struct fixture *f = test->priv;

	fill_array(f, f->expected, size);
	KUNIT_EXPECT_LE_MSG(test, store_whole(test), ZEROSIM_FRAME_SIZE / 100,
			    "elements of %u bytes", size);
	exercise(test);
}

static void record_shrinks_arrays_a_hundredfold(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (unsigned int size = 512; size >= 4; size -= 1 + below(f, size / 3))
		check_array(test, size);
	/* Struct pages have loops of their own. */
	check_array(test, 64);
}

/* From one frame to the next, columns often agree in their step, in their fifth word, or both. */
static void fill_similar_array(struct fixture *f, u64 *words, unsigned int stray_words)
{
	for (unsigned int column = 0; column < 8; column++) {
		u64 step = column < 6 ? below(f, 2) : column;
		u64 word = column * below(f, 2) - step * 4;

		for (size_t i = column; i < ZSIM_FRAME_PAGES * WORDS; i += 8, word += step)
			words[i] = word;
	}
	while (stray_words--)
		words[below(f, ZSIM_FRAME_PAGES * WORDS)] = any_word(f);
}

static void assert_decodes_over_the_last(struct kunit *test)
{
	struct fixture *f = test->priv;

	store_whole(test);
	for (unsigned int page = 0; page < ZSIM_FRAME_PAGES; page++)
		if (!zsim_record_has_page(f->record, page))
			memset(page_in(f->recycled, page), 0, PAGE_SIZE);
	KUNIT_ASSERT_EQ(test, zsim_record_read(&f->archive, f->record, 0, ZSIM_FRAME_PAGES,
					       f->recycled, f->regular), 0);
	KUNIT_ASSERT_EQ(test, memcmp(f->recycled, f->expected, ZEROSIM_FRAME_SIZE), 0);
}

static void record_decodes_over_regular_pages(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (unsigned int round = 0; round < 12; round++) {
		fill_similar_array(f, (u64 *)f->expected, 32);
		assert_decodes_over_the_last(test);
		KUNIT_EXPECT_GT(test, bitmap_weight(f->regular, ZSIM_FRAME_PAGES), 256);

		fill_similar_array(f, (u64 *)f->expected, 0);
		for (unsigned int i = 0; i < 32; i++)
			fill_page(f, page_in(f->expected, below(f, ZSIM_FRAME_PAGES)),
				  below(f, NR_SHAPES));
		if (round % 3 == 2)
			fill_periodic(f, f->expected, 1 + below(f, 8), STRAY_WORDS);
		assert_decodes_over_the_last(test);
	}
}

static void record_keeps_repeated_pages_once(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (unsigned int period = 1; period < 128; period += 1 + period / 2) {
		fill_periodic(f, f->expected, period, NOISE);
		/* The second of a kind becomes the shared copy. */
		store_whole(test);
		store_whole(test);
		/* Among many pages, some will push one another out of the table of hashes. */
		KUNIT_EXPECT_LE(test, store_whole(test), period < 16 ? SZ_1K : SZ_64K);
		exercise(test);

		fill_periodic(f, f->expected, period, ZEROS);
		store_whole(test);
		if (f->record)
			exercise(test);
	}
	zsim_record_free(&f->archive, f->record);
	f->record = NULL;
	KUNIT_EXPECT_EQ(test, zsim_archive_bytes(&f->archive), 0);
}

static void record_follows_partial_updates(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int round, page;

	for (round = 0; round < 60; round++) {
		KUNIT_ASSERT_EQ(test, update_some(f, 2 << below(f, 8), below(f, NR_SHAPES)), 0);
		assert_pages(test, 0, ZSIM_FRAME_PAGES);
		for (page = below(f, 16); page < ZSIM_FRAME_PAGES; page += 16)
			assert_pages(test, page, page + 1);
	}
}

static void record_spills_and_leaves_nothing_behind(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->archive.tier.pool_limit = SZ_128K;
	KUNIT_ASSERT_EQ(test, update_some(f, 1, NOISE), 0);
	KUNIT_EXPECT_GT(test, ztier_spilled_bytes(&f->archive.tier), 0);
	assert_pages(test, 0, ZSIM_FRAME_PAGES);

	KUNIT_ASSERT_EQ(test, update_some(f, 1, ZEROS), 0);
	KUNIT_EXPECT_NULL(test, f->record);
	KUNIT_EXPECT_EQ(test, zsim_archive_bytes(&f->archive), 0);
	KUNIT_EXPECT_EQ(test, ztier_spilled_bytes(&f->archive.tier), 0);
}

static void record_survives_a_full_archive(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_ASSERT_EQ(test, update_some(f, 2, TEXT), 0);
	f->archive.tier.pool_limit = 0;
	f->archive.tier.max_spilled = 8;
	KUNIT_EXPECT_EQ(test, update_some(f, 1, NOISE), -ENOSPC);
	KUNIT_EXPECT_EQ(test, ztier_spilled_bytes(&f->archive.tier), 0);
	assert_pages(test, 0, ZSIM_FRAME_PAGES);
}

static int fixture_init(struct kunit *test)
{
	const struct zerosim_config config = { .pool_limit = SZ_8M, .spill_limit = SZ_8M };
	struct fixture *f = vzalloc(sizeof(*f));

	if (!f || zsim_archive_init(&f->archive, &config)) {
		vfree(f);
		return -ENOMEM;
	}
	prandom_seed_state(&f->rnd, 2020);
	test->priv = f;
	return 0;
}

static void fixture_exit(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (!f)
		return;
	zsim_record_free(&f->archive, f->record);
	zsim_archive_destroy(&f->archive);
	vfree(f);
}

static struct kunit_case zerosim_cases[] = {
	KUNIT_CASE(codec_restores_any_page),
	KUNIT_CASE(codec_notices_one_word_anywhere),
	KUNIT_CASE(codec_shrinks_struct_pages_a_hundredfold),
	KUNIT_CASE(codec_keeps_malformed_codes_within_the_page),
	KUNIT_CASE_SLOW(record_shrinks_arrays_a_hundredfold),
	KUNIT_CASE_SLOW(record_decodes_over_regular_pages),
	KUNIT_CASE_SLOW(record_keeps_repeated_pages_once),
	KUNIT_CASE_SLOW(record_follows_partial_updates),
	KUNIT_CASE(record_spills_and_leaves_nothing_behind),
	KUNIT_CASE(record_survives_a_full_archive),
	{}
};

static struct kunit_suite zerosim_suite = {
	.name = "zerosim",
	.init = fixture_init,
	.exit = fixture_exit,
	.test_cases = zerosim_cases,
};
kunit_test_suite(zerosim_suite);

MODULE_DESCRIPTION("Tests of zerosim's codec and records");
MODULE_IMPORT_NS(EXPORTED_FOR_KUNIT_TESTING);
MODULE_LICENSE("GPL");
