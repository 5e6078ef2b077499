// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping one copy of packs that are the same.
 *
 * Only the hashes of recent packs are remembered, so data that never repeats
 * costs nothing. The second of a kind becomes the copy that later ones share.
 */
#include <linux/slab.h>
#include <linux/xxhash.h>

#include "desk.h"

/* A smaller pack would save too little. */
#define MIN_SHARED_BYTES	(PAGE_SIZE / 4)

struct zsim_copy {
	unsigned long users;	/* under the archive's recent_lock */
	u64 hash;
	struct zsim_pack pack;
};

static struct zsim_recent *recent_slot(struct zsim_archive *ar, u64 hash)
{
	return &ar->recent[hash % ZSIM_RECENT_PACKS];
}

static void put_copy(struct zsim_archive *ar, struct zsim_copy *copy)
{
	struct zsim_recent *recent = recent_slot(ar, copy->hash);

	scoped_guard(spinlock, &ar->recent_lock) {
		if (--copy->users)
			return;
		if (recent->copy == copy)
			recent->copy = NULL;
	}
	ztier_free(&ar->tier, &copy->pack);
	atomic64_sub(sizeof(*copy), &ar->record_bytes);
	kfree(copy);
}

static struct zsim_copy *make_copy(struct zsim_archive *ar, u64 hash, const void *data,
				   unsigned int size)
{
	struct zsim_copy *copy = kmalloc(sizeof(*copy), GFP_KERNEL);
	int err;

	if (!copy)
		return ERR_PTR(-ENOMEM);
	*copy = (struct zsim_copy){ .users = 1, .hash = hash, .pack.size = size };
	err = ztier_store(&ar->tier, &copy->pack, data);
	if (err) {
		kfree(copy);
		return ERR_PTR(err);
	}
	atomic64_add(sizeof(*copy), &ar->record_bytes);

	guard(spinlock)(&ar->recent_lock);
	*recent_slot(ar, hash) = (struct zsim_recent){ hash, copy };
	return copy;
}

/* Returns false if @hash is new. Otherwise *@copy is held, unless it is NULL. */
static bool look_up(struct zsim_archive *ar, u64 hash, struct zsim_copy **copy)
{
	struct zsim_recent *recent = recent_slot(ar, hash);

	guard(spinlock)(&ar->recent_lock);
	if (recent->hash != hash) {
		*recent = (struct zsim_recent){ .hash = hash };
		return false;
	}
	*copy = recent->copy;
	if (*copy)
		(*copy)->users++;
	return true;
}

/* As ztier_store(), but returns the bytes that it took. */
int zsim_pack_store(struct zsim_archive *ar, struct zsim_desk *desk, struct zsim_pack *pack,
		    const void *data)
{
	bool may_share = !ar->verbatim && pack->size >= MIN_SHARED_BYTES;
	u64 hash = may_share ? xxh64(data, pack->size, 0) : 0;
	struct zsim_copy *copy;
	int taken = 0;

	if (!may_share || !look_up(ar, hash, &copy))
		return ztier_store(&ar->tier, pack, data) ?: pack->size;

	if (copy && (copy->pack.size != pack->size ||
		     ztier_load(&ar->tier, &copy->pack, desk->twin) ||
		     memcmp(desk->twin, data, pack->size))) {
		put_copy(ar, copy);
		copy = NULL;
	}
	if (!copy) {
		copy = make_copy(ar, hash, data, pack->size);
		if (IS_ERR(copy))
			return PTR_ERR(copy);
		taken = pack->size;
	}
	pack->shared = true;
	pack->handle = (unsigned long)copy;
	return taken;
}

int zsim_pack_load(struct zsim_archive *ar, const struct zsim_pack *pack, void *data)
{
	if (pack->shared)
		pack = &((struct zsim_copy *)pack->handle)->pack;
	return ztier_load(&ar->tier, pack, data);
}

void zsim_pack_free(struct zsim_archive *ar, const struct zsim_pack *pack)
{
	if (pack->shared)
		put_copy(ar, (struct zsim_copy *)pack->handle);
	else
		ztier_free(&ar->tier, pack);
}
