// SPDX-License-Identifier: GPL-2.0
/*
 * QEMU's emulator can go on executing an int3 that one CPU overwrote while
 * another was translating it. Recover from the trap that follows.
 */
#include <linux/kdebug.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/string.h>

#include <asm/processor.h>
#include <asm/text-patching.h>

/* A stale int3 reads as a real one if the same site is being patched again. */
static DEFINE_PER_CPU(u8 *, suspect);

/* Any write discards a translation. An atomic one cannot undo a text_poke(). */
static void discard_translation(u8 *site)
{
	unsigned long cr0 = native_read_cr0();

	asm volatile("mov %[writable], %%cr0\n\t"
		     "lock orb $0, %[site]\n\t"
		     "mov %[cr0], %%cr0"
		     : [site] "+m" (*site)
		     : [writable] "r" (cr0 & ~X86_CR0_WP), [cr0] "r" (cr0)
		     : "cc");
}
NOKPROBE_SYMBOL(discard_translation);

static int retry_stale_int3(struct notifier_block *nb, unsigned long event, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	u8 *site;

	if (event != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;

	site = (u8 *)regs->ip - INT3_INSN_SIZE;
	if (READ_ONCE(*site) != INT3_INSN_OPCODE)
		this_cpu_write(suspect, NULL);
	else if (this_cpu_xchg(suspect, site) == site)
		return NOTIFY_DONE;

	discard_translation(site);
	regs->ip = (unsigned long)site;
	return NOTIFY_STOP;
}
NOKPROBE_SYMBOL(retry_stale_int3);

static struct notifier_block stale_int3_notifier = {
	.notifier_call	= retry_stale_int3,
	/* Whoever planted a real breakpoint sees it first. */
	.priority	= INT_MIN,
};

static int __init tcg_int3_init(void)
{
	/* A KVM guest under the emulator sees its name, but not its signature. */
	if (!strstarts(boot_cpu_data.x86_model_id, "QEMU TCG"))
		return 0;

	return register_die_notifier(&stale_int3_notifier);
}
early_initcall(tcg_int3_init);

static void __exit tcg_int3_exit(void)
{
	unregister_die_notifier(&stale_int3_notifier);
}
module_exit(tcg_int3_exit);

MODULE_DESCRIPTION("Recovery from the stale breakpoints of QEMU's emulator");
MODULE_LICENSE("GPL");
