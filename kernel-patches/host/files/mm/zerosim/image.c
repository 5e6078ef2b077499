// SPDX-License-Identifier: GPL-2.0
/*
 * Saving and loading frames without decoding them. Images pass through a
 * kernel buffer, because a frame's lock nests inside mmap_lock.
 */
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "store.h"

static unsigned int image_format = 2;
module_param(image_format, uint, 0444);
MODULE_PARM_DESC(image_format, "The format of saved frames; all earlier ones still load");

/* Evicts a frame and returns its image, or NULL if it holds only zeros. */
static u8 *export_frame(struct zsim_store *store, unsigned long index, u64 *size)
{
	struct zsim_frame *frame;

	guard(mutex)(zsim_frame_lock(store, index));
	frame = zsim_slot_frame(store, index);
	if (frame) {
		int err;

		zsim_frame_unmap(store, frame);
		err = zsim_frame_evict(store, frame);
		if (err)
			return ERR_PTR(err);
	}
	if (!store->slots[index])
		return NULL;
	return zsim_record_export(&store->archive, store->slots[index], size);
}

long zsim_save_frame(struct zsim_store *store, struct zerosim_image __user *arg)
{
	u8 *image __free(kvfree) = NULL;
	struct zerosim_image req;

	if (copy_from_user(&req, arg, sizeof(req)))
		return -EFAULT;

	for (req.size = 0; req.frame < store->nr_frames; req.frame++) {
		if (fatal_signal_pending(current))
			return -EINTR;
		image = export_frame(store, req.frame, &req.size);
		if (image)
			break;
		cond_resched();
	}
	if (IS_ERR(image))
		return PTR_ERR(image);

	if (copy_to_user(u64_to_user_ptr(req.addr), image, req.size) ||
	    copy_to_user(arg, &req, sizeof(req)))
		return -EFAULT;
	return 0;
}

static int import_frame(struct zsim_store *store, unsigned long index, const u8 *image,
			size_t size)
{
	struct zsim_record *record;

	guard(mutex)(zsim_frame_lock(store, index));
	if (store->slots[index])
		return -EEXIST;
	record = zsim_record_import(&store->archive, image, size);
	if (IS_ERR(record))
		return PTR_ERR(record);
	store->slots[index] = record;
	return 0;
}

long zsim_load_frame(struct zsim_store *store, struct zerosim_image __user *arg)
{
	u8 *image __free(kvfree) = NULL;
	struct zerosim_image req;

	if (copy_from_user(&req, arg, sizeof(req)))
		return -EFAULT;
	if (req.frame >= store->nr_frames || req.size > ZEROSIM_MAX_IMAGE)
		return -EINVAL;

	image = vmemdup_user(u64_to_user_ptr(req.addr), req.size);
	if (IS_ERR(image))
		return PTR_ERR(image);
	return zsim_make_room(store) ?: import_frame(store, req.frame, image, req.size);
}
