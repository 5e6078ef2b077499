/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ZEROSIM_STRIDE_H
#define _MM_ZEROSIM_STRIDE_H

#include <linux/types.h>

/* The most pages in one code. Reading one means decoding those before it. */
#define ZSIM_MAX_RUN	64U

struct zsim_stride {
	unsigned int bytes;
	bool carries;		/* some field may lie across two words */
};

/* Makes searches rare in data where they fail. */
struct zsim_stride_search {
	unsigned int backoff;
	unsigned int to_skip;
};

/*
 * A span of regular pages holds one array of 64-byte elements whose words step
 * evenly, which starts at the fifth element of the page before it. Two elements
 * tell what all the rest hold, so decoding over it can leave out the words that
 * are right already: most of those in struct pages. Each page of a run has a bit.
 */
struct zsim_regular {
	u64 before;
	u64 after;
};

bool zsim_stride_find(struct zsim_stride_search *search, const void *page,
		      struct zsim_stride *stride);
unsigned int zsim_stride_encode(struct zsim_stride stride, const void *pages,
				unsigned int *nr_pages, u8 *code, unsigned int room);
int zsim_stride_decode(const u8 *code, unsigned int len, void *pages, unsigned int nr_pages,
		       struct zsim_regular *regular);

#endif /* _MM_ZEROSIM_STRIDE_H */
