/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * /dev/zerosim: memory for guests that are far larger than the host.
 * See Documentation/admin-guide/mm/zerosim.rst.
 */
#ifndef _UAPI_LINUX_ZEROSIM_H
#define _UAPI_LINUX_ZEROSIM_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ZEROSIM_FRAME_SIZE	(2ULL << 20)
#define ZEROSIM_MIN_BUDGET	(32ULL << 20)
#define ZEROSIM_MAX_SIZE	(256ULL << 40)

/* Store every page as it is, zero pages included. */
#define ZEROSIM_VERBATIM	(1 << 0)

/**
 * struct zerosim_config - the shape of a store; sizes are in bytes
 * @size: memory that the store presents, a multiple of ZEROSIM_FRAME_SIZE
 * @budget: host memory for resident and stored pages together
 * @pool_limit: the part of @budget that packed pages may take
 * @spill_limit: swap space for what exceeds @pool_limit
 * @flags: ZEROSIM_VERBATIM or zero
 * @reserved: must be zero
 */
struct zerosim_config {
	__u64 size;
	__u64 budget;
	__u64 pool_limit;
	__u64 spill_limit;
	__u64 flags;
	__u64 reserved[3];
};

/**
 * struct zerosim_window - a range of a store, in whole frames
 * @offset: first byte
 * @size: length in bytes
 */
struct zerosim_window {
	__u64 offset;
	__u64 size;
};

/**
 * struct zerosim_stats - levels, then running totals
 * @resident_bytes: memory that holds pages in the clear
 * @stored_bytes: memory that holds the rest: packs, records and their index
 * @stored_bytes_peak: the highest @stored_bytes
 * @spilled_bytes: swap space in use
 * @spilled_bytes_peak: the highest @spilled_bytes
 * @evicted_pages: pages offered to the encoder
 * @zero_pages: of those, the ones kept as a bit
 * @raw_pages: of those, the ones that did not compress
 * @encoded_bytes: what @evicted_pages came to, their records included
 * @huge_faults: frames that were brought in whole, by a fault or ahead of one
 * @small_faults: faults that brought in one page
 * @minor_faults: faults on memory that was still resident
 * @failed_faults: faults answered with SIGBUS because no room could be made
 * @unmaps: ranges unmapped to age frames, each with a flush of the TLBs
 * @fresh_bytes: memory brought in from frames that had nothing stored
 * @reserved: zero
 */
struct zerosim_stats {
	__u64 resident_bytes;
	__u64 stored_bytes;
	__u64 stored_bytes_peak;
	__u64 spilled_bytes;
	__u64 spilled_bytes_peak;
	__u64 evicted_pages;
	__u64 zero_pages;
	__u64 raw_pages;
	__u64 encoded_bytes;
	__u64 huge_faults;
	__u64 small_faults;
	__u64 minor_faults;
	__u64 failed_faults;
	__u64 unmaps;
	__u64 fresh_bytes;
	__u64 reserved[17];
};

#define ZEROSIM_MAX_IMAGE	(ZEROSIM_FRAME_SIZE + 4096)

/**
 * struct zerosim_image - one frame in the form in which it is stored
 * @frame: its number
 * @addr: the image, or ZEROSIM_MAX_IMAGE bytes of room for it
 * @size: the image's length in bytes
 */
struct zerosim_image {
	__u64 frame;
	__u64 addr;
	__u64 size;
};

#define ZEROSIM_IOC		0xB9

/* Once per open file. The store lives until it and its windows are closed. */
#define ZEROSIM_CREATE		_IOW(ZEROSIM_IOC, 0x00, struct zerosim_config)
/* Returns an O_CLOEXEC file to map shared, at a frame-aligned address. */
#define ZEROSIM_OPEN_WINDOW	_IOW(ZEROSIM_IOC, 0x01, struct zerosim_window)
#define ZEROSIM_GET_STATS	_IOR(ZEROSIM_IOC, 0x02, struct zerosim_stats)
/* Saves the first frame from @frame on that is not all zeros, or sets @size to 0. */
#define ZEROSIM_SAVE_FRAME	_IOWR(ZEROSIM_IOC, 0x03, struct zerosim_image)
/* Fills a frame that has not been touched. */
#define ZEROSIM_LOAD_FRAME	_IOW(ZEROSIM_IOC, 0x04, struct zerosim_image)

#endif /* _UAPI_LINUX_ZEROSIM_H */
