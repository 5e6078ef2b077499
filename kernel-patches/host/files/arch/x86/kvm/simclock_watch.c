// SPDX-License-Identifier: GPL-2.0
/*
 * Which bytes a spinning vCPU is waiting on.
 *
 * One lap of its loop is emulated on a copy of its registers. If that ends in
 * the state it began in and changes no memory, so will every lap until some
 * byte that it touched is different, and until then the vCPU need not run.
 */
#include <linux/kvm_host.h>
#include <linux/uaccess.h>

#include "kvm_cache_regs.h"
#include "simclock_watch.h"
#include "x86.h"

#define MAX_LAP_INSNS	48

static struct simclock_watch *to_watch(struct x86_emulate_ctxt *ctxt)
{
	return container_of(ctxt, struct simclock_watch, ctxt);
}

static ulong dry_read_gpr(struct x86_emulate_ctxt *ctxt, unsigned int reg)
{
	return to_watch(ctxt)->regs[reg];
}

static void dry_write_gpr(struct x86_emulate_ctxt *ctxt, unsigned int reg, ulong val)
{
	to_watch(ctxt)->regs[reg] = val;
}

static int dry_read(struct x86_emulate_ctxt *ctxt, unsigned long gva, void *val,
		    unsigned int bytes, struct x86_exception *fault)
{
	struct simclock_watch *w = to_watch(ctxt);
	struct simclock_word *word = &w->words[w->nr_words];
	unsigned long hva;
	gpa_t gpa;

	if (w->nr_words == SIMCLOCK_MAX_WORDS || bytes > sizeof(word->value) ||
	    offset_in_page(gva) + bytes > PAGE_SIZE)
		return X86EMUL_UNHANDLEABLE;

	gpa = kvm_mmu_gva_to_gpa_read(ctxt->vcpu, gva, fault);
	if (gpa == INVALID_GPA)
		return X86EMUL_UNHANDLEABLE;
	hva = kvm_vcpu_gfn_to_hva(ctxt->vcpu, gpa_to_gfn(gpa));
	if (kvm_is_error_hva(hva))
		return X86EMUL_UNHANDLEABLE;

	word->addr = (void __user *)hva + offset_in_page(gpa);
	word->bytes = bytes;
	if (copy_from_user(&word->value, word->addr, bytes))
		return X86EMUL_UNHANDLEABLE;

	memcpy(val, &word->value, bytes);
	w->nr_words++;
	return X86EMUL_CONTINUE;
}

/* A call in the loop pushes what the last lap left there. */
static int dry_write(struct x86_emulate_ctxt *ctxt, unsigned long gva, const void *val,
		     unsigned int bytes, struct x86_exception *fault)
{
	u64 old;
	int rc = dry_read(ctxt, gva, &old, bytes, fault);

	return rc == X86EMUL_CONTINUE && memcmp(&old, val, bytes) ? X86EMUL_UNHANDLEABLE : rc;
}

static int dry_cmpxchg(struct x86_emulate_ctxt *ctxt, unsigned long gva, const void *old,
		       const void *new, unsigned int bytes, struct x86_exception *fault)
{
	return dry_write(ctxt, gva, new, bytes, fault);
}

/* These write to nothing but general registers, arithmetic flags and memory. */
static bool is_plain_insn(struct x86_emulate_ctxt *ctxt)
{
	if (ctxt->opcode_len == 2) {
		switch (ctxt->b) {
		case 0x1f:		/* NOP */
		case 0x40 ... 0x4f:	/* CMOVcc */
		case 0x80 ... 0x9f:	/* Jcc, SETcc */
		case 0xa3: case 0xba:	/* BT */
		case 0xb6 ... 0xb7:	/* MOVZX */
		case 0xbe ... 0xbf:	/* MOVSX */
			return true;
		}
	} else if (ctxt->opcode_len == 1) {
		switch (ctxt->b) {
		case 0x00 ... 0x3f:	/* ADD to CMP */
			return (ctxt->b & 7) < 6;
		case 0x50 ... 0x5f:	/* PUSH, POP */
		case 0x63: case 0x98:	/* MOVSXD, CDQE */
		case 0x70 ... 0x8b:	/* Jcc, ADD to CMP, TEST, XCHG, MOV */
		case 0x8d: case 0x90:	/* LEA, NOP, PAUSE */
		case 0xa8 ... 0xa9:	/* TEST */
		case 0xb0 ... 0xc1:	/* MOV, shifts */
		case 0xc3: case 0xe8:	/* RET, CALL */
		case 0xc6 ... 0xc7:	/* MOV */
		case 0xd0 ... 0xd3:	/* shifts */
		case 0xe9: case 0xeb:	/* JMP */
		case 0xf6 ... 0xf7:	/* TEST to IDIV */
			return true;
		}
	}
	return false;
}

static bool emulate_lap(struct x86_emulate_ctxt *ctxt)
{
	unsigned long start = ctxt->eip;

	for (int i = 0; i < MAX_LAP_INSNS; i++) {
		ctxt->have_exception = false;
		init_decode_cache(ctxt);
		if (x86_decode_insn(ctxt, NULL, 0, 0) != EMULATION_OK || !is_plain_insn(ctxt) ||
		    x86_emulate_insn(ctxt, false) != EMULATION_OK || ctxt->have_exception)
			return false;
		if (ctxt->eip == start)
			return true;
	}
	return false;
}

static bool is_fixed_point(struct simclock_watch *w, struct kvm_vcpu *vcpu)
{
	struct x86_emulate_ctxt *ctxt = &w->ctxt;
	unsigned long rflags = kvm_get_rflags(vcpu) & ~X86_EFLAGS_RF;

	if (!is_64_bit_mode(vcpu) || is_guest_mode(vcpu) || rflags & X86_EFLAGS_TF)
		return false;

	ctxt->eflags = rflags;
	ctxt->eip = kvm_rip_read(vcpu);
	for (int i = 0; i < NR_EMULATOR_GPRS; i++)
		w->regs[i] = kvm_register_read_raw(vcpu, i);

	if (!emulate_lap(ctxt))
		return false;

	for (int i = 0; i < NR_EMULATOR_GPRS; i++)
		if (w->regs[i] != kvm_register_read_raw(vcpu, i))
			return false;
	/* Processors differ in when they define AF. */
	return !((ctxt->eflags ^ rflags) & ~X86_EFLAGS_AF);
}

/* For the vCPU's own thread. Returns false for a loop that cannot be watched. */
bool simclock_watch_loop(struct simclock_watch *w)
{
	w->nr_words = 0;
	w->is_set = is_fixed_point(w, w->ctxt.vcpu);
	return w->is_set;
}

/* For any context. False is always a safe answer. */
bool simclock_watch_unchanged(struct simclock_watch *w)
{
	struct kvm_vcpu *vcpu = w->ctxt.vcpu;

	if (!w->is_set || !in_task() || current->mm != vcpu->kvm->mm)
		return false;

	for (unsigned int i = 0; i < w->nr_words; i++) {
		struct simclock_word *word = &w->words[i];
		u64 value;

		if (copy_from_user_nofault(&value, word->addr, word->bytes) ||
		    memcmp(&value, &word->value, word->bytes))
			return false;
	}
	return true;
}

void simclock_watch_init(struct simclock_watch *w, struct kvm_vcpu *vcpu)
{
	w->ops = *vcpu->arch.emulate_ctxt->ops;
	w->ops.read_gpr = dry_read_gpr;
	w->ops.write_gpr = dry_write_gpr;
	w->ops.read_emulated = dry_read;
	w->ops.write_emulated = dry_write;
	w->ops.cmpxchg_emulated = dry_cmpxchg;

	w->ctxt.vcpu = vcpu;
	w->ctxt.ops = &w->ops;
	w->ctxt.mode = X86EMUL_MODE_PROT64;
}
