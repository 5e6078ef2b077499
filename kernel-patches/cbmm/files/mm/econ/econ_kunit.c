// SPDX-License-Identifier: GPL-2.0
/* The parser of profiles, and the ranges that rows give. */
#include <linux/prandom.h>
#include <kunit/test.h>

#include "profile.h"

#define START	0x10000
#define PAGES	8
#define GOOD	"huge,mmap,1\n"

static ssize_t add(struct kunit *test, const char *rows)
{
	char *text = kstrdup(rows, GFP_KERNEL);
	ssize_t ret;

	KUNIT_ASSERT_NOT_NULL(test, text);
	ret = econ_add_rows(test->priv, text);
	kfree(text);
	return ret;
}

static unsigned int nr_rows(struct kunit *test)
{
	return ((struct econ_profile *)test->priv)->nr_rows;
}

/* @huge and @eager have a digit for each page's benefit. */
static void expect(struct kunit *test, enum econ_section section, const char *rows,
		   const char *huge, const char *eager)
{
	const struct econ_mapping mapping = {
		.section = section,
		.base = section == ECON_MMAP ? START + PAGES * PAGE_SIZE : START,
		.args = { [ECON_ADDR] = START, [ECON_LEN] = PAGES * PAGE_SIZE - 1, [ECON_FD] = 3 },
	};
	char found[NR_ECON_POLICIES][PAGES + 1] = {};

	add(test, "\n");
	KUNIT_ASSERT_EQ(test, add(test, rows), strlen(rows));
	econ_evaluate(test->priv, &mapping);
	for (int i = 0; i < NR_ECON_POLICIES; i++) {
		for (int at = 0; at < PAGES; at++)
			found[i][at] = '0' + econ_benefit(test->priv, i, START + at * PAGE_SIZE);
		KUNIT_EXPECT_EQ(test, econ_benefit(test->priv, i, START - 1), 0);
		KUNIT_EXPECT_EQ(test, econ_benefit(test->priv, i, START + PAGES * PAGE_SIZE), 0);
	}
	KUNIT_EXPECT_STREQ_MSG(test, &found[ECON_HUGE][0], huge, "%s", rows);
	KUNIT_EXPECT_STREQ_MSG(test, &found[ECON_EAGER][0], eager, "%s", rows);
}

static void a_wrong_line_ends_the_write(struct kunit *test)
{
	static const char * const wrong[] = {
		"\n", "huge,mmap,1", "mmap,1\n", "huge,stack,1\n", "huge,mmap\n", "huge,mmap,1,\n",
		"huge, mmap,1\n", "huge,mmap,-1\n", "huge,mmap,08\n", "huge,mmap,1\r\n",
		"huge,mmap,18446744073709551616\n", "huge,mmap,1,addr,>\n", "huge,mmap,1,fd,>=,0\n",
	};
	char text[64];

	for (int i = 0; i < ARRAY_SIZE(wrong); i++) {
		snprintf(text, sizeof(text), GOOD GOOD "%s", wrong[i]);
		KUNIT_EXPECT_EQ_MSG(test, add(test, text), strlen(GOOD GOOD), "%s", wrong[i]);
		KUNIT_EXPECT_EQ(test, nr_rows(test), 2);
		KUNIT_EXPECT_EQ(test, add(test, wrong[i]), -EINVAL);
		KUNIT_EXPECT_EQ(test, nr_rows(test), 0);
	}
}

static void rows_and_conditions_are_limited(struct kunit *test)
{
	char text[256] = "huge,mmap,1\n";

	for (int i = 1; i <= ECON_MAX_CONDITIONS + 1; i++) {
		strscpy(strchr(text, '\n'), ",fd,=,0\n", 9);
		KUNIT_EXPECT_EQ(test, add(test, text) > 0, i <= ECON_MAX_CONDITIONS);
	}
	for (int i = 0; i < ECON_MAX_ROWS; i++)
		KUNIT_ASSERT_GT(test, add(test, GOOD), 0);
	KUNIT_EXPECT_EQ(test, add(test, GOOD), -ENOSPC);
	KUNIT_EXPECT_EQ(test, nr_rows(test), ECON_MAX_ROWS);
}

static void damaged_text_is_taken_by_whole_lines(struct kunit *test)
{
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	for (int i = 0; i < 2000; i++) {
		char text[] = "huge,heap,0x10,addr,>,7,len,<,010\neager,code,3\n";
		u32 dice = prandom_u32_state(&rnd);
		ssize_t taken;

		text[dice % strlen(text)] = ",\n0x<\xff"[(dice >> 16) % 7];
		taken = add(test, text);
		KUNIT_ASSERT_TRUE(test, taken == -EINVAL || (taken > 0 && text[taken - 1] == '\n'));
	}
}

static void addresses_clip(struct kunit *test)
{
	expect(test, ECON_HEAP, "huge,heap,5,addr,>,0x12000,addr,<,0x15000\n"
	       "eager,heap,07,addr,=,0x11000\nhuge,mmap,9\n", "00555000", "07000000");
	expect(test, ECON_HEAP, "huge,heap,1,section_off,<,0x2000\n"
	       "eager,heap,1,section_off,>,0xffffffffffffffff\n", "11000000", "00000000");
	expect(test, ECON_MMAP, "huge,mmap,1,section_off,<,0x2000\n"
	       "eager,mmap,1,section_off,>,0x5000\n", "00000011", "11100000");
}

static void arguments_are_compared_strictly(struct kunit *test)
{
	expect(test, ECON_MMAP, "huge,mmap,1,fd,<,3\nhuge,mmap,2,fd,>,3\n"
	       "huge,mmap,3,fd,=,3,len,=,0x8000\nhuge,mmap,4,fd,=,3\n", "44444444", "00000000");
}

static void the_first_writer_wins(struct kunit *test)
{
	expect(test, ECON_MMAP, "huge,mmap,1,addr,=,0x13000\nhuge,mmap,2,addr,>,0x13000\n"
	       "huge,mmap,3,addr,>,0x11000\nhuge,mmap,4,addr,<,0x16000\n"
	       "huge,mmap,5\neager,mmap,6\n", "53314455", "00000000");
}

static void a_copy_stands_alone(struct kunit *test)
{
	struct econ_profile *original = test->priv;

	expect(test, ECON_CODE, "huge,code,2\n", "22222222", "00000000");
	test->priv = econ_profile_copy(original, true);
	econ_profile_free(original);
	KUNIT_ASSERT_NOT_NULL(test, test->priv);
	KUNIT_EXPECT_EQ(test, nr_rows(test), 1);
	KUNIT_EXPECT_EQ(test, econ_benefit(test->priv, ECON_HUGE, START), 2);
}

static int profile_init(struct kunit *test)
{
	test->priv = econ_profile_alloc();
	return test->priv ? 0 : -ENOMEM;
}

static void profile_exit(struct kunit *test)
{
	econ_profile_free(test->priv);
}

static struct kunit_case econ_cases[] = {
	KUNIT_CASE(a_wrong_line_ends_the_write),
	KUNIT_CASE(rows_and_conditions_are_limited),
	KUNIT_CASE(damaged_text_is_taken_by_whole_lines),
	KUNIT_CASE(addresses_clip),
	KUNIT_CASE(arguments_are_compared_strictly),
	KUNIT_CASE(the_first_writer_wins),
	KUNIT_CASE(a_copy_stands_alone),
	{}
};

static struct kunit_suite econ_suite = {
	.name = "mm_econ",
	.init = profile_init,
	.exit = profile_exit,
	.test_cases = econ_cases,
};
kunit_test_suite(econ_suite);

MODULE_DESCRIPTION("Tests of mm_econ's profiles");
MODULE_IMPORT_NS(EXPORTED_FOR_KUNIT_TESTING);
MODULE_LICENSE("GPL");
