/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __KVM_X86_SIMCLOCK_WATCH_H
#define __KVM_X86_SIMCLOCK_WATCH_H

#include <linux/kvm_host.h>

#include "kvm_emulate.h"

#define SIMCLOCK_MAX_WORDS	16

struct simclock_word {
	const void __user *addr;
	unsigned int bytes;
	u64 value;
};

/* What a spin loop reads. It goes round for as long as they keep these values. */
struct simclock_watch {
	bool is_set;
	unsigned int nr_words;
	struct simclock_word words[SIMCLOCK_MAX_WORDS];

	/* An emulator that cannot change the guest. */
	struct x86_emulate_ctxt ctxt;
	struct x86_emulate_ops ops;
	unsigned long regs[NR_EMULATOR_GPRS];
};

void simclock_watch_init(struct simclock_watch *w, struct kvm_vcpu *vcpu);
bool simclock_watch_loop(struct simclock_watch *w);
bool simclock_watch_unchanged(struct simclock_watch *w);

#endif /* __KVM_X86_SIMCLOCK_WATCH_H */
