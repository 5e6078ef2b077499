/* SPDX-License-Identifier: GPL-2.0 */
/* Numbers in as few bytes as they need. */
#ifndef _MM_ZEROSIM_VARINT_H
#define _MM_ZEROSIM_VARINT_H

#include <linux/bitops.h>

struct reader {
	const u8 *pos, *end;
	bool overrun;
};

static inline u8 *put_varint(u8 *out, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

/* A mask of the non-zero bytes, then those bytes. */
static inline u8 *put_bytes(u8 *out, u64 word)
{
	u8 *mask = out++;
	unsigned int i;

	for (*mask = 0, i = 0; word; word >>= 8, i++) {
		if (word & 0xff) {
			*mask |= BIT(i);
			*out++ = word;
		}
	}
	return out;
}

static inline u64 get_byte(struct reader *in)
{
	if (in->pos < in->end)
		return *in->pos++;
	in->overrun = true;
	return 0;
}

static inline u64 get_varint(struct reader *in)
{
	unsigned int shift = 0;
	u64 value = 0, byte;

	do {
		byte = get_byte(in);
		value |= (byte & 0x7f) << shift;
		shift += 7;
	} while ((byte & 0x80) && shift < 64);
	return value;
}

static inline u64 get_bytes(struct reader *in)
{
	unsigned long mask = get_byte(in);
	unsigned int i;
	u64 word = 0;

	for_each_set_bit(i, &mask, sizeof(word))
		word |= get_byte(in) << (i * 8);
	return word;
}

#endif /* _MM_ZEROSIM_VARINT_H */
