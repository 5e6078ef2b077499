// SPDX-License-Identifier: GPL-2.0
/*
 * Lossless encoding of a run of pages that hold an array.
 *
 * If each field of the array's elements is constant or steps evenly, then the
 * memory, read as one long number, differs by the same amount from each element
 * to the next. A word is therefore predicted from those one and two strides
 * back, whatever the layout of the fields.
 *
 * The code is a varint of the stride << 1 | carries, and then for each word
 * that was mispredicted a varint of
 *
 *	(words skipped since the last one) << 1 | sign of the error
 *
 * and the error's bytes.
 */
#include <linux/mm.h>
#include <linux/unaligned.h>

#include "stride.h"
#include "varint.h"

#define WORD		8U
#define MAX_STRIDE	512U
#define MAX_BACKOFF	64U
#define MAX_ERROR_CODE	(3 + 1 + WORD)

/* The first page spells out two elements. Runs are made long enough to bear that. */
#define MAX_FIRST_CODE	(PAGE_SIZE * 3 / 8)
#define MAX_LATER_CODE	(PAGE_SIZE / 16)
#define FIRST_CODE_PER_PAGE	16
#define SHORTEST_RUN	16U

/* Going down the columns of this many elements takes one access for each word. */
#define CHECK_ROWS	16U
#define FILL_ROWS	64U
/* The stride of struct pages, which is worth loops in which it is constant. */
#define USUAL_STRIDE	64U
/* The head of a free block is mispredicted, and so are the struct pages just after it. */
#define HEAD_BYTES	(4 * USUAL_STRIDE)

/*
 * The carry that the byte before @p gave to the word at @p. It is inferred from
 * the data, so that no state passes from word to word.
 */
static __always_inline int carry_into(const u8 *p, size_t bytes)
{
	return (2 * *(p - 1 - bytes) - *(p - 1 - 2 * bytes) - *(p - 1) + 128) >> 8;
}

static __always_inline u64 extrapolate(const u8 *p, size_t bytes, bool carries)
{
	return 2 * get_unaligned_le64(p - bytes) - get_unaligned_le64(p - 2 * bytes) +
	       (carries ? carry_into(p, bytes) : 0);
}

static __always_inline u64 predict(struct zsim_stride stride, const u8 *start, const u8 *p)
{
	if (p - start > 2 * stride.bytes)
		return extrapolate(p, stride.bytes, stride.carries);
	return p - start >= stride.bytes ? get_unaligned_le64(p - stride.bytes) : 0;
}

/* More than two strides must come before @p. */
static const u8 *skip_predicted(struct zsim_stride stride, const u8 *p, const u8 *end)
{
	for (; !stride.carries && end - p >= 8 * WORD; p += 8 * WORD) {
		u64 error = 0;

#pragma GCC unroll 8
		for (unsigned int i = 0; i < 8 * WORD; i += WORD)
			error |= get_unaligned_le64(p + i) -
				 extrapolate(p + i, stride.bytes, false);
		if (error)
			break;
	}
	while (p < end && get_unaligned_le64(p) == extrapolate(p, stride.bytes, stride.carries))
		p += WORD;
	return p;
}

static bool has_columns(struct zsim_stride stride, const u8 *start, const u8 *p)
{
	return !stride.carries && stride.bytes % WORD == 0 && p - start > 2 * stride.bytes;
}

static __always_inline bool is_block_predicted(const u8 *p, size_t bytes)
{
	for (const u8 *end = p + bytes; p < end; p += WORD) {
		u64 word = get_unaligned_le64(p - bytes), error = 0;
		u64 step = word - get_unaligned_le64(p - 2 * bytes);

#pragma GCC unroll 16
		for (unsigned int row = 0; row < CHECK_ROWS; row++) {
			word += step;
			error |= get_unaligned_le64(p + row * bytes) ^ word;
		}
		if (error)
			return false;
	}
	return true;
}

static bool try_strides(const u8 *p, struct zsim_stride *stride)
{
	const u8 *end = p + 2 * MAX_STRIDE;

	for (stride->bytes = WORD; stride->bytes <= MAX_STRIDE; stride->bytes++) {
		stride->carries = false;
		if (stride->bytes % WORD == 0 && skip_predicted(*stride, p, end) == end)
			return true;
		stride->carries = true;
		if (skip_predicted(*stride, p, end) == end)
			return true;
	}
	return false;
}

/* Looks in the middle of @page, away from any header. */
bool zsim_stride_find(struct zsim_stride_search *search, const void *page,
		      struct zsim_stride *stride)
{
	const u8 *p = page + 2 * MAX_STRIDE + WORD, *last = p + MAX_STRIDE;

	/* Every stride predicts zeros, and a page with few other words needs none. */
	for (; !get_unaligned_le64(p); p += WORD)
		if (p == last)
			return false;

	if (search->to_skip) {
		search->to_skip--;
		return false;
	}
	if (try_strides(p, stride)) {
		search->backoff = 0;
		return true;
	}
	search->to_skip = search->backoff;
	search->backoff = min(2 * search->backoff + 1, MAX_BACKOFF);
	return false;
}

struct run {
	struct zsim_stride stride;
	const u8 *start;
	const u8 *unlisted;	/* the word after the last that was mispredicted */
};

/* Returns the end of the code, or NULL if it would pass @limit. */
static u8 *list_errors(struct run *run, const u8 *p, u8 *out, const u8 *limit)
{
	const u8 *end = p + PAGE_SIZE;

	while (has_columns(run->stride, run->start, p) &&
	       end - p >= CHECK_ROWS * run->stride.bytes &&
	       (run->stride.bytes == USUAL_STRIDE ? is_block_predicted(p, USUAL_STRIDE) :
						    is_block_predicted(p, run->stride.bytes)))
		p += CHECK_ROWS * run->stride.bytes;

	for (; p < end; p += WORD) {
		s64 error;

		if (p - run->start > 2 * run->stride.bytes)
			p = skip_predicted(run->stride, p, end);
		if (p == end)
			break;
		error = get_unaligned_le64(p) - predict(run->stride, run->start, p);
		if (!error)
			continue;

		if (limit - out < MAX_ERROR_CODE)
			return NULL;
		out = put_varint(out, (p - run->unlisted) / WORD << 1 | (error < 0));
		out = put_bytes(out, error < 0 ? -(u64)error : error);
		run->unlisted = p + WORD;
	}
	return out;
}

/* Encodes as many of *@nr_pages as is worth it, perhaps none, and returns the length. */
unsigned int zsim_stride_encode(struct zsim_stride stride, const void *pages,
				unsigned int *nr_pages, u8 *code, unsigned int room)
{
	struct run run = { .stride = stride, .start = pages, .unlisted = pages };
	u8 *out = put_varint(code, stride.bytes << 1 | stride.carries);
	unsigned int nr, wanted = *nr_pages;

	for (nr = 0; nr < wanted; nr++) {
		size_t left = min_t(size_t, code + room - out,
				    nr ? MAX_LATER_CODE : MAX_FIRST_CODE);
		u8 *next = list_errors(&run, pages + nr * PAGE_SIZE, out, out + left);

		if (!next)
			break;
		out = next;
		if (!nr)
			wanted = min(wanted, max_t(unsigned int, (out - code) / FIRST_CODE_PER_PAGE,
						   SHORTEST_RUN));
	}
	*nr_pages = nr;
	return out - code;
}

/* With @twins, the next column gets the same words. */
static __always_inline void fill_column(u8 *p, size_t rows, size_t bytes, bool twins)
{
	u64 word = get_unaligned_le64(p - bytes);
	u64 step = word - get_unaligned_le64(p - 2 * bytes);

#pragma GCC unroll 16
	for (size_t row = 0; row < rows; row++) {
		word += step;
		put_unaligned_le64(word, p + row * bytes);
		if (twins)
			put_unaligned_le64(word, p + row * bytes + WORD);
	}
}

static void fill_columns(u8 *p, const u8 *end, size_t bytes)
{
	for (const u8 *row_end = min_t(const u8 *, end, p + bytes); p < row_end; p += WORD)
		fill_column(p, DIV_ROUND_UP(end - p, bytes), bytes, false);
}

static __always_inline void fill_words(struct zsim_stride stride, const u8 *start, u8 *p,
				       const u8 *end)
{
	size_t block = FILL_ROWS * stride.bytes;

	/* Most gaps between errors are too short to be worth going by columns. */
	for (; p < end && (end - p <= HEAD_BYTES || !has_columns(stride, start, p)); p += WORD)
		put_unaligned_le64(predict(stride, start, p), p);
	for (; p < end; p += block)
		fill_columns(p, min_t(const u8 *, end, p + block), stride.bytes);
}

static __always_inline bool is_extrapolated(const u8 *p)
{
	return get_unaligned_le64(p) == extrapolate(p, USUAL_STRIDE, false);
}

static __always_inline bool equals_next_word(const u8 *p)
{
	return get_unaligned_le64(p) == get_unaligned_le64(p + WORD);
}

static void fill_regular(u8 *p, size_t rows, bool was_regular)
{
	for (const u8 *row_end = p + USUAL_STRIDE; p < row_end; p += WORD) {
		if (was_regular && is_extrapolated(p) && is_extrapolated(p + USUAL_STRIDE))
			continue;

		/* What differs between struct pages is the two pointers of an empty list. */
		if (p + WORD < row_end && equals_next_word(p - USUAL_STRIDE) &&
		    equals_next_word(p - 2 * USUAL_STRIDE)) {
			fill_column(p, rows, USUAL_STRIDE, true);
			p += WORD;
		} else {
			fill_column(p, rows, USUAL_STRIDE, false);
		}
	}
}

static __always_inline void fill_predicted(struct zsim_stride stride, u8 *start, u8 *p,
					   const u8 *end, struct zsim_regular *regular)
{
	unsigned int lead = (p - start + PAGE_SIZE - 1 - HEAD_BYTES) / PAGE_SIZE;
	unsigned int end_page = (end - start) / PAGE_SIZE;

	if (stride.bytes == USUAL_STRIDE && !stride.carries && lead + 1 < end_page) {
		u64 span = GENMASK_ULL(end_page - 1, lead + 1);
		u8 *from = start + lead * PAGE_SIZE + HEAD_BYTES;

		fill_words(stride, start, p, from);
		p = start + end_page * PAGE_SIZE;
		fill_regular(from, (p - from) / USUAL_STRIDE, (regular->before & span) == span);
		regular->after |= span;
	}
	fill_words(stride, start, p, end);
}

/* Sets every byte of the first @nr_pages of a run. */
int zsim_stride_decode(const u8 *code, unsigned int len, void *pages, unsigned int nr_pages,
		       struct zsim_regular *regular)
{
	struct reader in = { .pos = code, .end = code + len };
	u8 *p = pages, *end = p + nr_pages * PAGE_SIZE;
	u64 token = get_varint(&in);
	struct zsim_stride stride = { .bytes = token >> 1, .carries = token & 1 };

	if (token >> 1 < WORD || token >> 1 > MAX_STRIDE)
		return -EINVAL;

	while (in.pos < in.end) {
		u64 error;

		token = get_varint(&in);
		if (token >> 1 >= (end - p) / WORD)
			break;
		fill_predicted(stride, pages, p, p + (token >> 1) * WORD, regular);
		p += (token >> 1) * WORD;

		error = get_bytes(&in);
		put_unaligned_le64(predict(stride, pages, p) + (token & 1 ? -error : error), p);
		p += WORD;
	}
	fill_predicted(stride, pages, p, end, regular);
	return in.overrun ? -EINVAL : 0;
}
