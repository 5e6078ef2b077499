// SPDX-License-Identifier: GPL-2.0
/* The codec and the records, on seeded random input. */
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
	unsigned int len = zsim_encode(&f->encoder, f->expected);

	if (len == PAGE_SIZE)
		return len;

	memset(f->actual, 0, PAGE_SIZE);
	if (len)
		KUNIT_ASSERT_EQ(test, zsim_decode(f->encoder.code, len, f->actual), 0);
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
		code[0] %= 3;
		refused += !!zsim_decode(code, below(f, sizeof(code)), f->actual);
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

	memset(f->actual, 0, size);
	KUNIT_ASSERT_EQ(test, zsim_record_read(&f->archive, f->record, from, to, f->actual), 0);
	KUNIT_ASSERT_EQ(test, memcmp(f->actual, page_in(f->expected, from), size), 0);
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
