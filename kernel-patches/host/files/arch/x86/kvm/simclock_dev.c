// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/kvm-simclock. A VM's own ioctls work only in the VMM's process; this
 * device lets a supervisor that holds the VM's file use an unmodified VMM.
 */
#include <linux/file.h>
#include <linux/miscdevice.h>

#include "simclock.h"

#define MAX_CYCLES	BIT_ULL(48)

/* We keep the VM's file, not just the VM, since it pins the vendor's module. */
static struct kvm *attached_vm(struct file *file)
{
	struct file *vm_file = READ_ONCE(file->private_data);

	return vm_file ? vm_file->private_data : NULL;
}

static long ioctl_attach(struct file *file, unsigned int vm_fd)
{
	struct file *vm_file __free(fput) = fget(vm_fd);
	int err;

	if (!file_is_kvm(vm_file))
		return -EBADF;

	err = kvm_simclock_attach(vm_file->private_data);
	if (err)
		return err;
	if (cmpxchg(&file->private_data, NULL, vm_file)) {
		kvm_simclock_detach(vm_file->private_data);
		return -EEXIST;
	}
	get_file(vm_file);
	return 0;
}

static long ioctl_set(struct kvm *kvm, void __user *arg)
{
	struct kvm_simclock_config config;

	if (copy_from_user(&config, arg, sizeof(config)))
		return -EFAULT;
	if (config.flags & ~(KVM_SIMCLOCK_HIDE | KVM_SIMCLOCK_OVERTIME) ||
	    config.spin_ns > NSEC_PER_SEC ||
	    max3(config.exit_cycles, config.fault_cycles, config.interrupt_cycles) > U32_MAX ||
	    max(config.drift_cycles, config.quantum_cycles) > MAX_CYCLES)
		return -EINVAL;

	kvm_simclock_configure(kvm, &config);
	return 0;
}

static long ioctl_get_stats(struct kvm *kvm, void __user *arg)
{
	struct kvm_simclock_stats stats;
	int err;

	if (copy_from_user(&stats, arg, sizeof(stats)))
		return -EFAULT;
	err = kvm_simclock_get_stats(kvm, &stats);
	if (err)
		return err;
	return copy_to_user(arg, &stats, sizeof(stats)) ? -EFAULT : 0;
}

static long ioctl_sample(struct kvm *kvm, void __user *arg)
{
	struct kvm_simclock_sampling sampling;
	struct file *file __free(fput) = NULL;

	if (copy_from_user(&sampling, arg, sizeof(sampling)))
		return -EFAULT;
	if (sampling.period_cycles > MAX_CYCLES || sampling.reserved)
		return -EINVAL;

	if (sampling.period_cycles) {
		file = fget(sampling.fd);
		if (!file || !S_ISREG(file_inode(file)->i_mode) ||
		    !(file->f_mode & FMODE_WRITE) || !(file->f_flags & O_APPEND))
			return -EBADF;
	}
	return kvm_simclock_set_sampler(kvm, file, sampling.period_cycles);
}

static long simclock_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct kvm *kvm = attached_vm(file);

	switch (cmd) {
	case KVM_SIMCLOCK_ATTACH:
		return ioctl_attach(file, arg);
	case KVM_SIMCLOCK_SET:
		return kvm ? ioctl_set(kvm, (void __user *)arg) : -ENXIO;
	case KVM_SIMCLOCK_GET_STATS:
		return kvm ? ioctl_get_stats(kvm, (void __user *)arg) : -ENXIO;
	case KVM_SIMCLOCK_SAMPLE:
		return kvm ? ioctl_sample(kvm, (void __user *)arg) : -ENXIO;
	}
	return -ENOTTY;
}

static int simclock_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static int simclock_release(struct inode *inode, struct file *file)
{
	struct kvm *kvm = attached_vm(file);

	if (kvm) {
		kvm_simclock_detach(kvm);
		fput(file->private_data);
	}
	return 0;
}

static const struct file_operations simclock_fops = {
	.owner		= THIS_MODULE,
	.open		= simclock_open,
	.release	= simclock_release,
	.unlocked_ioctl	= simclock_ioctl,
};

static struct miscdevice simclock_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "kvm-simclock",
	.fops	= &simclock_fops,
};

int kvm_simclock_register(void)
{
	return misc_register(&simclock_device);
}

void kvm_simclock_unregister(void)
{
	misc_deregister(&simclock_device);
}
