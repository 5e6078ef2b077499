// SPDX-License-Identifier: GPL-2.0
/*
 * Sampling what a vCPU is doing, at even steps of its own clock.
 *
 * The guest takes no part, so this sees its boot and code that runs with
 * interrupts off. The clock is stopped meanwhile, so a vCPU can afford to write
 * each sample out itself and none is ever dropped for lack of a buffer.
 */
#include <linux/file.h>
#include <linux/kvm_host.h>

#include "kvm_cache_regs.h"
#include "simclock_sched.h"
#include "x86.h"

struct simclock_sampler {
	struct file *file;
	u64 period;
};

/* Returns how many bytes there were before the first page that is not mapped. */
static unsigned int read_mapped(struct kvm_vcpu *vcpu, gva_t gva, u8 *data, unsigned int size)
{
	unsigned int done, bytes;
	struct x86_exception e;

	for (done = 0; done < size; done += bytes) {
		bytes = min_t(unsigned int, size - done, PAGE_SIZE - offset_in_page(gva + done));
		if (kvm_read_guest_virt(vcpu, gva + done, data + done, bytes, &e))
			break;
	}
	return done;
}

static bool write_sample(struct simclock_vcpu *v, struct file *file, u64 cycles)
{
	struct kvm_simclock_sample *sample __free(kfree) = NULL;
	struct kvm_vcpu *vcpu = v->vcpu;
	loff_t pos = 0;
	size_t size;

	sample = kzalloc(struct_size(sample, stack, KVM_SIMCLOCK_MAX_STACK), GFP_KERNEL_ACCOUNT);
	if (!sample)
		return false;

	sample->tsc = kvm_read_l1_tsc(vcpu, kvm_simclock_stopped_tsc(vcpu));
	sample->cycles = cycles;
	sample->interrupts = vcpu->stat.irq_injections;
	sample->rip = kvm_get_linear_rip(vcpu);
	sample->rsp = kvm_rsp_read(vcpu);
	sample->rbp = kvm_rbp_read(vcpu);
	sample->rflags = kvm_get_rflags(vcpu);
	sample->vcpu = vcpu->vcpu_idx;
	sample->cpl = kvm_x86_call(get_cpl)(vcpu);
	sample->code_bytes = read_mapped(vcpu, sample->rip, sample->code, sizeof(sample->code));
	/* In user mode the stack is of use only if a frame pointer leads into it. */
	if (!sample->cpl || sample->rbp - sample->rsp < KVM_SIMCLOCK_MAX_STACK)
		sample->stack_bytes = read_mapped(vcpu, sample->rsp, sample->stack,
						  KVM_SIMCLOCK_MAX_STACK);

	size = struct_size(sample, stack, sample->stack_bytes);
	return kernel_write(file, sample, size, &pos) == size;
}

/* For the vCPU's own thread, just before an entry. Sets when the next sample is due. */
void simclock_sample(struct kvm_simclock *sc, struct simclock_vcpu *v)
{
	struct simclock_sampler *sampler = srcu_dereference(sc->sampler, &v->vcpu->kvm->srcu);
	s64 clock = v->time.clock, since = v->has_halted ? clock : v->sampled;
	u64 step, steps;

	v->has_halted = false;
	v->sampled = clock;
	v->sample_due = NEVER;
	if (!sampler)
		return;

	step = div64_u64(clock, sampler->period);
	steps = step - div64_u64(since, sampler->period);
	v->sample_due = (step + 1) * sampler->period;
	if (steps && !write_sample(v, sampler->file, steps * sampler->period))
		v->stats.lost_samples++;
}

/* A NULL @file stops the sampling. Nothing is written to the old one after this. */
int kvm_simclock_set_sampler(struct kvm *kvm, struct file *file, u64 period)
{
	struct simclock_sampler *sampler = NULL;

	if (file) {
		sampler = kmalloc(sizeof(*sampler), GFP_KERNEL_ACCOUNT);
		if (!sampler)
			return -ENOMEM;
		*sampler = (struct simclock_sampler){ get_file(file), period };
	}

	scoped_guard(mutex, &kvm->lock)
		sampler = rcu_replace_pointer(kvm->arch.simclock->sampler, sampler,
					      lockdep_is_held(&kvm->lock));
	kvm_make_all_cpus_request(kvm, KVM_REQ_UNBLOCK);
	if (sampler) {
		synchronize_srcu_expedited(&kvm->srcu);
		fput(sampler->file);
		kfree(sampler);
	}
	return 0;
}
