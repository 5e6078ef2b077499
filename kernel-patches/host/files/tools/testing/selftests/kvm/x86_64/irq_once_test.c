// SPDX-License-Identifier: GPL-2.0
/* An injected interrupt arrives once, however long its handler goes without an exit. */
#include "apic.h"
#include "kvm_util.h"
#include "processor.h"
#include "test_util.h"

#define VECTOR		0x40
#define NR_IRQS		10
/* Longer than any host's tick. */
#define HANDLER_MS	20

static unsigned int nr_entries;

static void slow_handler(struct ex_regs *regs)
{
	uint64_t end = rdtsc() + HANDLER_MS * guest_tsc_khz;

	WRITE_ONCE(nr_entries, nr_entries + 1);
	/* Not PAUSE, which may exit. */
	while (rdtsc() < end)
		;
	x2apic_write_reg(APIC_EOI, 0);
}

static void guest_code(void)
{
	x2apic_enable();
	asm volatile("sti");

	for (unsigned int i = 1; i <= NR_IRQS; i++) {
		x2apic_write_reg(APIC_ICR, APIC_DEST_SELF | APIC_DM_FIXED | VECTOR);
		while (READ_ONCE(nr_entries) < i)
			cpu_relax();
		GUEST_ASSERT_EQ(READ_ONCE(nr_entries), i);
	}
	GUEST_DONE();
}

int main(void)
{
	struct kvm_vcpu *vcpu;
	struct kvm_vm *vm;
	struct ucall uc;

	TEST_REQUIRE(kvm_has_cap(KVM_CAP_GET_TSC_KHZ));
	vm = vm_create_with_one_vcpu(&vcpu, guest_code);
	vm_install_exception_handler(vm, VECTOR, slow_handler);

	vcpu_run(vcpu);
	if (get_ucall(vcpu, &uc) == UCALL_ABORT)
		REPORT_GUEST_ASSERT(uc);
	TEST_ASSERT_EQ(uc.cmd, UCALL_DONE);

	kvm_vm_free(vm);
	return 0;
}
