// SPDX-License-Identifier: GPL-2.0
/*
 * Lossless encoding of one page, or of a run of them (see stride.c).
 *
 * Most non-zero pages of a huge guest are struct page arrays, page tables or
 * a few words among zeros. Laid out as rows of eight words, each column of
 * such a page is constant or rises by a constant step. The column code lists
 * only the words that break that rule, each as a varint of
 *
 *	(words skipped since the last listed one) << 2 | operation
 *
 * and the operation's argument. Other pages go to LZO.
 */
#include <linux/bitops.h>
#include <kunit/visibility.h>

#include "codec.h"
#include "stride.h"
#include "varint.h"

#define WORDS		(PAGE_SIZE / sizeof(u64))
#define COLUMNS		8U
#define OP_BITS		2
/* Past this many bytes the page has no regular columns; LZO does better. */
#define COLUMN_CODE_MAX	(PAGE_SIZE / 4)

enum method { METHOD_COLUMNS, METHOD_LZO, METHOD_STRIDE };

enum op {
	OP_ZERO,
	OP_STEP,	/* the word above plus a new step for the column */
	OP_NEAR,	/* the last listed word plus a difference */
	OP_BYTES,
};

struct columns {
	u64 step[COLUMNS];
	u64 last;
	/* Columns that predict anything but zeros. */
	unsigned long live;
};

static u64 above(const u64 *words, unsigned int i)
{
	return i < COLUMNS ? 0 : words[i - COLUMNS];
}

static void columns_update(struct columns *cols, unsigned int i, u64 word,
			   u64 step)
{
	cols->step[i % COLUMNS] = step;
	__assign_bit(i % COLUMNS, &cols->live, word || step);
	if (word)
		cols->last = word;
}

static u64 zigzag(s64 value)
{
	return ((u64)value << 1) ^ (value >> 63);
}

static u64 unzigzag(u64 value)
{
	return (value >> 1) ^ -(value & 1);
}

static u8 *put_word(u8 *out, struct columns *cols, const u64 *words,
		    unsigned int i, unsigned int skipped)
{
	u64 word = words[i];
	u64 step = word - above(words, i);
	u64 near = zigzag(word - cols->last);

	skipped <<= OP_BITS;
	if (i + COLUMNS < WORDS && words[i + COLUMNS] - word == step) {
		out = put_varint(put_varint(out, skipped | OP_STEP), zigzag(step));
		columns_update(cols, i, word, step);
		return out;
	}

	if (!word)
		out = put_varint(out, skipped | OP_ZERO);
	else if (near < BIT(28))
		out = put_varint(put_varint(out, skipped | OP_NEAR), near);
	else
		out = put_bytes(put_varint(out, skipped | OP_BYTES), word);
	columns_update(cols, i, word, 0);
	return out;
}

static __always_inline u64 row_bits(const u64 *w)
{
	return w[0] | w[1] | w[2] | w[3] | w[4] | w[5] | w[6] | w[7];
}

/* Every evicted byte passes through this loop. */
static unsigned int skip_zero_rows(const u64 *words, unsigned int i, unsigned int end)
{
	for (; i + 4 * COLUMNS <= end; i += 4 * COLUMNS) {
		const u64 *w = words + i;

		if (row_bits(w) | row_bits(w + COLUMNS) |
		    row_bits(w + 2 * COLUMNS) | row_bits(w + 3 * COLUMNS))
			break;
	}
	while (i < end && !row_bits(words + i))
		i += COLUMNS;
	return i;
}

bool zsim_is_zero(const void *pages, unsigned int nr_pages)
{
	return skip_zero_rows(pages, 0, nr_pages * WORDS) == nr_pages * WORDS;
}

static unsigned int skip_predicted_rows(const struct columns *cols,
					const u64 *words, unsigned int i)
{
	if (!cols->live)
		return skip_zero_rows(words, i, WORDS);

	for (; i < WORDS; i += COLUMNS) {
		const u64 *w = words + i, *prev = w - COLUMNS;
		unsigned int c;
		u64 error = 0;

#pragma GCC unroll 8
		for (c = 0; c < COLUMNS; c++)
			error |= w[c] - prev[c] - cols->step[c];
		if (error)
			break;
	}
	return i;
}

/* @i is the start of the first row that is not zero. */
static unsigned int encode_columns(u8 *code, const u64 *words, unsigned int i)
{
	struct columns cols = {};
	unsigned int listed = 0;
	u8 *out = code;

	*out++ = METHOD_COLUMNS;
	for (; i < WORDS; i = skip_predicted_rows(&cols, words, i)) {
		do {
			if (words[i] == above(words, i) + cols.step[i % COLUMNS])
				continue;
			out = put_word(out, &cols, words, i, i - listed);
			listed = i + 1;
		} while (++i % COLUMNS);

		if (out - code > COLUMN_CODE_MAX)
			return 0;
	}
	return out - code;
}

/* The method, the number of pages, and then their code. */
static unsigned int encode_run(struct zsim_encoder *enc, const void *pages,
			       unsigned int *nr_pages)
{
	struct zsim_stride stride;
	unsigned int len, nr = 1;

	if (*nr_pages == 1 || !zsim_stride_find(&enc->search, pages, &stride))
		return 0;

	while (nr < min(*nr_pages, ZSIM_MAX_RUN) && !zsim_is_zero(pages + nr * PAGE_SIZE, 1))
		nr++;
	len = zsim_stride_encode(stride, pages, &nr, enc->code + 2, ZSIM_MAX_CODE - 2);
	if (nr < 2)
		return 0;

	enc->code[0] = METHOD_STRIDE;
	enc->code[1] = nr;
	*nr_pages = nr;
	return 2 + len;
}

/**
 * zsim_encode - encode at least one page that nobody is writing to
 * @enc: scratch space; receives the code
 * @page: the contents
 * @nr_pages: how many pages lie there; receives how many were encoded
 *
 * Return: 0 for pages of zeros, PAGE_SIZE for one that must be kept as it
 * is, else the length of @enc->code.
 */
unsigned int zsim_encode(struct zsim_encoder *enc, const void *page, unsigned int *nr_pages)
{
	unsigned int first = skip_zero_rows(page, 0, *nr_pages * WORDS);
	size_t len;

	if (first >= WORDS) {
		*nr_pages = first / WORDS;
		return 0;
	}

	len = encode_run(enc, page, nr_pages);
	if (len)
		return len;

	*nr_pages = 1;
	len = encode_columns(enc->code, page, first);
	if (len)
		return len;

	enc->code[0] = METHOD_LZO;
	lzo1x_1_compress(page, PAGE_SIZE, enc->code + 1, &len, enc->dictionary);
	return len < ZSIM_MAX_CODE ? len + 1 : PAGE_SIZE;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_encode);

static void predict(const struct columns *cols, u64 *words, unsigned int from,
		    unsigned int to)
{
	unsigned int i;

	if (!cols->live)
		return;
	for (i = max(from, COLUMNS); i < to; i++)
		words[i] = words[i - COLUMNS] + cols->step[i % COLUMNS];
}

static int decode_columns(struct reader *in, u64 *words)
{
	struct columns cols = {};
	unsigned int i = 0;

	clear_page(words);
	while (in->pos < in->end) {
		u64 token = get_varint(in);
		u64 skipped = token >> OP_BITS;
		u64 step = 0;

		if (skipped >= WORDS - i)
			return -EINVAL;
		predict(&cols, words, i, i + skipped);
		i += skipped;

		switch (token & (BIT(OP_BITS) - 1)) {
		case OP_ZERO:
			break;
		case OP_STEP:
			step = unzigzag(get_varint(in));
			words[i] = above(words, i) + step;
			break;
		case OP_NEAR:
			words[i] = cols.last + unzigzag(get_varint(in));
			break;
		case OP_BYTES:
			words[i] = get_bytes(in);
			break;
		}
		columns_update(&cols, i, words[i], step);
		i++;
	}
	predict(&cols, words, i, WORDS);
	return in->overrun ? -EINVAL : 0;
}

/* How many pages a code holds, which in a malformed one may be any number. */
unsigned int zsim_code_pages(const u8 *code, unsigned int len)
{
	return len > 1 && code[0] == METHOD_STRIDE ? code[1] : 1;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_code_pages);

/**
 * zsim_decode - undo zsim_encode()
 * @code: the code
 * @len: its length
 * @pages: receives the contents
 * @nr_pages: how many of the code's pages are wanted, from the first
 * @regular: which of @pages are regular; receives which are afterwards; may be NULL
 *
 * Return: 0, or -EINVAL if @code is malformed.
 */
int zsim_decode(const u8 *code, unsigned int len, void *pages, unsigned int nr_pages,
		struct zsim_regular *regular)
{
	struct zsim_regular unknown = {};
	struct reader in = { .pos = code + 1, .end = code + len };
	size_t size = PAGE_SIZE;

	if (!len)
		return -EINVAL;
	if (code[0] == METHOD_STRIDE && len > 1)
		return zsim_stride_decode(code + 2, len - 2, pages, nr_pages, regular ?: &unknown);
	if (code[0] == METHOD_COLUMNS)
		return decode_columns(&in, pages);
	if (code[0] != METHOD_LZO ||
	    lzo1x_decompress_safe(in.pos, len - 1, pages, &size) != LZO_E_OK)
		return -EINVAL;
	return size == PAGE_SIZE ? 0 : -EINVAL;
}
EXPORT_SYMBOL_IF_KUNIT(zsim_decode);
