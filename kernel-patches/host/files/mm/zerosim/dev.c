// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/zerosim and its windows.
 *
 * A window is an inode of a private file system, so that a VMM which only
 * takes paths can open it again through /proc/self/fd.
 */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/falloc.h>
#include <linux/magic.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "store.h"

struct window {
	struct zsim_store *store;
	struct zerosim_window range;
};

/* Every open device and window holds the mount, and the mount holds the module. */
static struct vfsmount *zsim_mount;
static int zsim_mount_users;

static bool frame_aligned(u64 value)
{
	return IS_ALIGNED(value, ZEROSIM_FRAME_SIZE);
}

static int window_may_split(struct vm_area_struct *vma, unsigned long addr)
{
	return frame_aligned(addr) ? 0 : -EINVAL;
}

/* A move would race with the freeing of page tables. */
static int window_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

/* Being here makes new mappings read-only by default. Small pages need no notice. */
static vm_fault_t window_pfn_mkwrite(struct vm_fault *vmf)
{
	return 0;
}

static const struct vm_operations_struct window_vm_ops = {
	.fault		= zsim_fault,
	.pfn_mkwrite	= window_pfn_mkwrite,
	.may_split	= window_may_split,
	.mremap		= window_mremap,
};

static int window_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct window *window = file_inode(file)->i_private;
	u64 offset = (u64)vma->vm_pgoff << PAGE_SHIFT;

	if (!(vma->vm_flags & VM_MAYSHARE) ||
	    !frame_aligned(vma->vm_start | vma->vm_end | offset) ||
	    offset + (vma->vm_end - vma->vm_start) > window->range.size)
		return -EINVAL;

	/* VM_PFNMAP, because nothing may pin a page that we want to evict. */
	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_pgoff += window->range.offset >> PAGE_SHIFT;
	vma->vm_private_data = window->store;
	vma->vm_ops = &window_vm_ops;
	return 0;
}

/* mremap() asks here before it moves any page table, and ->mremap() after. */
static unsigned long window_get_area(struct file *file, unsigned long addr,
				     unsigned long len, unsigned long pgoff,
				     unsigned long flags)
{
	addr = thp_get_unmapped_area(file, addr, len, pgoff, flags);
	return IS_ERR_VALUE(addr) || frame_aligned(addr) ? addr : -EINVAL;
}

static loff_t window_llseek(struct file *file, loff_t offset, int whence)
{
	struct window *window = file_inode(file)->i_private;

	return fixed_size_llseek(file, offset, whence, window->range.size);
}

static long window_fallocate(struct file *file, int mode, loff_t offset, loff_t len)
{
	struct window *window = file_inode(file)->i_private;
	unsigned long first = (window->range.offset + offset) / ZEROSIM_FRAME_SIZE;
	struct zsim_store *store = window->store;

	if (mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	if (!frame_aligned(offset | len) || offset + len > window->range.size)
		return -EINVAL;

	for (unsigned long index = first; index < first + len / ZEROSIM_FRAME_SIZE; index++) {
		scoped_guard(mutex, zsim_frame_lock(store, index))
			zsim_frame_discard(store, index);
		cond_resched();
	}
	return 0;
}

static const struct file_operations window_fops = {
	.fallocate		= window_fallocate,
	.llseek			= window_llseek,
	.mmap			= window_mmap,
	.get_unmapped_area	= window_get_area,
};

/* Truncation would unmap frames behind their locks' back. */
static int window_setattr(struct mnt_idmap *idmap, struct dentry *dentry,
			  struct iattr *attr)
{
	return attr->ia_valid & ATTR_SIZE ? -EINVAL : simple_setattr(idmap, dentry, attr);
}

static const struct inode_operations window_iops = {
	.setattr = window_setattr,
};

static struct file *window_create(struct zsim_store *store,
				  const struct zerosim_window *range)
{
	struct window *window;
	struct inode *inode;
	struct file *file;

	window = kmalloc(sizeof(*window), GFP_KERNEL);
	if (!window)
		return ERR_PTR(-ENOMEM);
	inode = alloc_anon_inode(zsim_mount->mnt_sb);
	if (IS_ERR(inode)) {
		kfree(window);
		return ERR_CAST(inode);
	}

	kref_get(&store->ref);
	*window = (struct window){ store, *range };
	inode->i_private = window;
	inode->i_mode |= S_IFREG;
	inode->i_size = range->size;
	inode->i_op = &window_iops;
	inode->i_fop = &window_fops;
	inode->i_mapping = store->inode->i_mapping;

	file = alloc_file_pseudo(inode, zsim_mount, "zerosim", O_RDWR | O_LARGEFILE,
				 &window_fops);
	if (IS_ERR(file))
		iput(inode);
	return file;
}

static void zsim_evict_inode(struct inode *inode)
{
	struct window *window = inode->i_private;

	inode->i_mapping = &inode->i_data;
	clear_inode(inode);
	if (window) {
		zsim_store_put(window->store);
		kfree(window);
	}
}

static const struct super_operations zsim_super_ops = {
	.statfs		= simple_statfs,
	.evict_inode	= zsim_evict_inode,
};

static int zsim_init_fs_context(struct fs_context *fc)
{
	struct pseudo_fs_context *ctx = init_pseudo(fc, ANON_INODE_FS_MAGIC);

	if (!ctx)
		return -ENOMEM;
	ctx->ops = &zsim_super_ops;
	return 0;
}

static struct file_system_type zsim_fs_type = {
	.owner			= THIS_MODULE,
	.name			= "zerosim",
	.init_fs_context	= zsim_init_fs_context,
	.kill_sb		= kill_anon_super,
};

static long ioctl_open_window(struct zsim_store *store, void __user *arg)
{
	u64 size = store->nr_frames * ZEROSIM_FRAME_SIZE;
	struct zerosim_window range;
	struct file *file;
	int fd;

	if (copy_from_user(&range, arg, sizeof(range)))
		return -EFAULT;
	if (!range.size || !frame_aligned(range.offset | range.size) ||
	    range.offset > size || range.size > size - range.offset)
		return -EINVAL;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	file = window_create(store, &range);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}

static bool config_valid(const struct zerosim_config *config)
{
	return config->size && config->size <= ZEROSIM_MAX_SIZE &&
	       frame_aligned(config->size) &&
	       config->budget >= ZEROSIM_MIN_BUDGET &&
	       config->budget >> PAGE_SHIFT <= totalram_pages() &&
	       config->pool_limit <= config->budget &&
	       !(config->flags & ~ZEROSIM_VERBATIM) &&
	       !memchr_inv(config->reserved, 0, sizeof(config->reserved));
}

static long ioctl_create(struct file *file, void __user *arg)
{
	struct zerosim_config config;
	struct zsim_store *store;
	struct inode *inode;

	if (copy_from_user(&config, arg, sizeof(config)))
		return -EFAULT;
	if (!config_valid(&config))
		return -EINVAL;

	inode = alloc_anon_inode(zsim_mount->mnt_sb);
	if (IS_ERR(inode))
		return PTR_ERR(inode);
	store = zsim_store_create(&config, inode);
	if (IS_ERR(store)) {
		iput(inode);
		return PTR_ERR(store);
	}

	if (cmpxchg(&file->private_data, NULL, store)) {
		zsim_store_put(store);
		return -EEXIST;
	}
	return 0;
}

static long ioctl_get_stats(struct zsim_store *store, void __user *arg)
{
	struct zerosim_stats stats;

	zsim_store_stats(store, &stats);
	return copy_to_user(arg, &stats, sizeof(stats)) ? -EFAULT : 0;
}

static long zsim_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct zsim_store *store = READ_ONCE(file->private_data);
	void __user *uarg = (void __user *)arg;

	switch (cmd) {
	case ZEROSIM_CREATE:
		return ioctl_create(file, uarg);
	case ZEROSIM_OPEN_WINDOW:
		return store ? ioctl_open_window(store, uarg) : -ENXIO;
	case ZEROSIM_GET_STATS:
		return store ? ioctl_get_stats(store, uarg) : -ENXIO;
	case ZEROSIM_SAVE_FRAME:
		return store ? zsim_save_frame(store, uarg) : -ENXIO;
	case ZEROSIM_LOAD_FRAME:
		return store ? zsim_load_frame(store, uarg) : -ENXIO;
	}
	return -ENOTTY;
}

static int zsim_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return simple_pin_fs(&zsim_fs_type, &zsim_mount, &zsim_mount_users);
}

static int zsim_release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		zsim_store_put(file->private_data);
	simple_release_fs(&zsim_mount, &zsim_mount_users);
	return 0;
}

static const struct file_operations zsim_fops = {
	.owner		= THIS_MODULE,
	.open		= zsim_open,
	.release	= zsim_release,
	.unlocked_ioctl	= zsim_ioctl,
};

static struct miscdevice zsim_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "zerosim",
	.fops	= &zsim_fops,
};

static int __init zsim_init(void)
{
	BUILD_BUG_ON(ZEROSIM_FRAME_SIZE != PMD_SIZE);

	return misc_register(&zsim_device);
}
module_init(zsim_init);

static void __exit zsim_exit(void)
{
	misc_deregister(&zsim_device);
	/* Page tables may still be on their way to being freed. */
	rcu_barrier();
}
module_exit(zsim_exit);

MODULE_DESCRIPTION("Memory for guests far larger than the host");
MODULE_LICENSE("GPL");
