/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_ZEROSIM_CODEC_H
#define _MM_ZEROSIM_CODEC_H

#include <linux/lzo.h>
#include <linux/mm.h>

#include "stride.h"

/* A page that does not shrink to this is not worth decoding. */
#define ZSIM_MAX_CODE	(PAGE_SIZE * 3 / 4)

struct zsim_encoder {
	struct zsim_stride_search search;
	u8 dictionary[LZO1X_1_MEM_COMPRESS];
	u8 code[1 + lzo1x_worst_compress(PAGE_SIZE)];
};

bool zsim_is_zero(const void *pages, unsigned int nr_pages);
unsigned int zsim_encode(struct zsim_encoder *enc, const void *page, unsigned int *nr_pages);
unsigned int zsim_code_pages(const u8 *code, unsigned int len);
int zsim_decode(const u8 *code, unsigned int len, void *pages, unsigned int nr_pages,
		struct zsim_regular *regular);

#endif /* _MM_ZEROSIM_CODEC_H */
