// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/kvm-simclock. The host stalls vCPUs by sleeping in their ucalls, for
 * much longer than any noise, and the guest reports what its clocks showed.
 */
#include <fcntl.h>
#include <pthread.h>
#include <linux/kvm_simclock.h>

#include "apic.h"
#include "kvm_util.h"
#include "processor.h"
#include "test_util.h"

#define TIMER_VECTOR	0x40
#define IPI_VECTOR	0x41
#define TIMER_MS	200
#define DRIFT_MS	1
/* A busy or emulated host stops a vCPU late, but never by this much. */
#define LATE_MS		150
#define MAX_VCPUS	32
#define ROUNDS		100
#define WINDOW_MS	10

#define STALL_MS(ms)	GUEST_SYNC(ms)

static uint64_t cycles(uint64_t ms)
{
	return ms * guest_tsc_khz;
}

static int attach(struct kvm_vm *vm)
{
	int fd = open_path_or_exit("/dev/kvm-simclock", O_RDWR);

	TEST_ASSERT_EQ(ioctl(fd, KVM_SIMCLOCK_ATTACH, vm->fd), 0);
	return fd;
}

static int hide_time(struct kvm_vm *vm, uint64_t drift_cycles, uint64_t max_running)
{
	struct kvm_simclock_config config = {
		.flags = KVM_SIMCLOCK_HIDE,
		.drift_cycles = drift_cycles,
		.max_running = max_running,
	};
	int fd = attach(vm);

	TEST_ASSERT_EQ(ioctl(fd, KVM_SIMCLOCK_SET, &config), 0);
	return fd;
}

static struct kvm_simclock_stats get_stats(int fd, uint64_t vcpu)
{
	struct kvm_simclock_stats stats = { .vcpu = vcpu };

	TEST_ASSERT_EQ(ioctl(fd, KVM_SIMCLOCK_GET_STATS, &stats), 0);
	return stats;
}

/* Runs until the guest's next UCALL_DONE, and returns its argument. */
static void *run(void *vcpu)
{
	struct ucall uc;

	for (;;) {
		vcpu_run(vcpu);
		switch (get_ucall(vcpu, &uc)) {
		case UCALL_SYNC:
			usleep(uc.args[1] * 1000);
			break;
		case UCALL_DONE:
			return (void *)uc.args[0];
		case UCALL_ABORT:
			REPORT_GUEST_ASSERT(uc);
		default:
			TEST_FAIL("Unexpected ucall %lu", uc.cmd);
		}
	}
}

static void test_refusals(void)
{
	struct kvm_simclock_config config = { .flags = 4 };
	struct kvm_simclock_stats stats = { .vcpu = 1 };
	int other = open_path_or_exit("/dev/kvm-simclock", O_RDWR);
	struct kvm_vcpu *vcpu;
	struct kvm_vm *vm = vm_create_with_one_vcpu(&vcpu, NULL);
	int fd = attach(vm);

#define ASSERT_REFUSED(fd, cmd, arg, error) \
	TEST_ASSERT(ioctl(fd, cmd, arg) == -1 && errno == (error), "Wanted " #error)

	ASSERT_REFUSED(other, KVM_SIMCLOCK_SET, &config, ENXIO);
	ASSERT_REFUSED(other, KVM_SIMCLOCK_ATTACH, vcpu->fd, EBADF);
	ASSERT_REFUSED(other, KVM_SIMCLOCK_ATTACH, vm->fd, EBUSY);
	ASSERT_REFUSED(fd, KVM_SIMCLOCK_SET, &config, EINVAL);
	ASSERT_REFUSED(fd, KVM_SIMCLOCK_GET_STATS, &stats, ENOENT);
	ASSERT_REFUSED(vm->fd, KVM_CREATE_VCPU, 1, EBUSY);

	close(fd);
	TEST_ASSERT_EQ(ioctl(other, KVM_SIMCLOCK_ATTACH, vm->fd), 0);
	close(other);
	kvm_vm_free(vm);
}

static void guest_time_a_stall(void)
{
	uint64_t start, end = 0;

	for (;;) {
		start = rdtsc();
		GUEST_ASSERT(start > end);
		STALL_MS(1000);
		end = rdmsr(MSR_IA32_TSC);
		GUEST_ASSERT(end > start && rdtsc() > end);
		ucall(UCALL_DONE, 1, (end - start) / cycles(1));
	}
}

static void test_only_its_own_vm_is_hidden_from(void)
{
	struct kvm_vcpu *vcpu, *bystander;
	struct kvm_vm *vm = vm_create_with_one_vcpu(&vcpu, guest_time_a_stall);
	struct kvm_vm *other = vm_create_with_one_vcpu(&bystander, guest_time_a_stall);
	int fd = hide_time(vm, 0, 0);

	TEST_ASSERT((long)run(vcpu) < 500, "The stall was not hidden");
	TEST_ASSERT(get_stats(fd, 0).hidden_cycles > cycles(990), "It was not counted");
	TEST_ASSERT((long)run(bystander) > 990, "Another VM lost time");

	close(fd);
	TEST_ASSERT((long)run(vcpu) > 990, "Closing did not end hiding");
	fd = hide_time(vm, 0, 0);
	TEST_ASSERT((long)run(vcpu) < 500, "Hiding did not start again");

	close(fd);
	kvm_vm_free(other);
	kvm_vm_free(vm);
}

static uint64_t ticks, tick_tsc;

static void timer_handler(struct ex_regs *regs)
{
	WRITE_ONCE(tick_tsc, rdtsc());
	WRITE_ONCE(ticks, ticks + 1);
	x2apic_write_reg(APIC_EOI, 0);
}

static void start_timer(uint32_t mode)
{
	x2apic_enable();
	x2apic_write_reg(APIC_TDCR, 0xb);
	x2apic_write_reg(APIC_LVTT, mode | TIMER_VECTOR);
	if (mode == APIC_LVT_TIMER_TSCDEADLINE)
		wrmsr(MSR_IA32_TSC_DEADLINE, rdtsc() + cycles(TIMER_MS));
	else
		x2apic_write_reg(APIC_TMICT, TIMER_MS * 1000000);
}

static void guest_timer(uint32_t mode, bool halt)
{
	uint64_t wanted = mode == APIC_LVT_TIMER_PERIODIC ? 3 : 1;
	uint64_t start = rdtsc(), elapsed;

	start_timer(mode);
	STALL_MS(TIMER_MS);
	if (mode != APIC_LVT_TIMER_TSCDEADLINE)
		GUEST_ASSERT(x2apic_read_reg(APIC_TMCCT) > TIMER_MS * 1000000 / 4);

	while (READ_ONCE(ticks) < wanted) {
		if (halt) {
			asm volatile("sti; hlt; cli");
			continue;
		}
		asm volatile("sti");
		udelay(TIMER_MS * 1000 / 4);
		asm volatile("cli");
		STALL_MS(TIMER_MS / 2);
	}

	elapsed = tick_tsc - start;
	__GUEST_ASSERT(elapsed >= cycles(wanted * TIMER_MS) &&
		       elapsed < cycles((wanted + 1) * TIMER_MS),
		       "Mode %x: tick %lu came after %lu ms", mode, wanted,
		       elapsed / cycles(1));
	ucall(UCALL_DONE, 1, (elapsed - cycles(wanted * TIMER_MS)) * 1000 / cycles(1));
}

static void test_timer(uint32_t mode, bool halt)
{
	struct kvm_vcpu *vcpu;
	struct kvm_vm *vm = vm_create_with_one_vcpu(&vcpu, guest_timer);
	int fd = hide_time(vm, 0, 0);

	vcpu_set_cpuid_feature(vcpu, X86_FEATURE_TSC_DEADLINE_TIMER);
	vm_install_exception_handler(vm, TIMER_VECTOR, timer_handler);
	vcpu_args_set(vcpu, 2, mode, halt);
	pr_info("# Timer mode %x, %s: %ld us late\n", mode, halt ? "halted" : "stalled",
		(long)run(vcpu));

	close(fd);
	kvm_vm_free(vm);
}

static uint64_t stamps[MAX_VCPUS];
static bool finished;

/* Reports the furthest that another vCPU's timestamp was in its future. */
static void guest_pass_stamps(unsigned int id, unsigned int nr_vcpus)
{
	uint64_t worst = 0;

	/* Bochs lets no host interrupt end a guest's run while they are masked. */
	asm volatile("sti");

	for (unsigned int round = 0; !READ_ONCE(finished); round++) {
		uint64_t latest = 0, now;

		for (unsigned int i = 0; i < nr_vcpus; i++)
			latest = max(latest, READ_ONCE(stamps[i]));
		now = rdtsc();
		GUEST_ASSERT(now >= stamps[id]);
		WRITE_ONCE(stamps[id], now);
		if (latest > now)
			worst = max(worst, latest - now);

		if (!id) {
			udelay(200);
			STALL_MS(20);
			WRITE_ONCE(finished, round == 50);
		}
	}
	ucall(UCALL_DONE, 1, worst);
}

static void guest_sleep(void)
{
	start_timer(APIC_LVT_TIMER_PERIODIC);
	while (!READ_ONCE(finished))
		asm volatile("sti; hlt; cli");
	ucall(UCALL_DONE, 1, 0);
}

/* One vCPU stalls, the others spin, and one more sleeps throughout. */
static uint64_t worst_drift(unsigned int nr_vcpus, uint64_t drift_cycles)
{
	struct kvm_vm *vm = vm_create(nr_vcpus + 1);
	struct kvm_vcpu *vcpus[MAX_VCPUS + 1];
	pthread_t threads[MAX_VCPUS + 1];
	uint64_t worst;
	unsigned int i;
	int fd;

	vm_install_exception_handler(vm, TIMER_VECTOR, timer_handler);
	for (i = 0; i <= nr_vcpus; i++) {
		vcpus[i] = vm_vcpu_add(vm, i, i < nr_vcpus ? (void *)guest_pass_stamps :
							     (void *)guest_sleep);
		vcpu_args_set(vcpus[i], 2, i, nr_vcpus);
	}
	fd = hide_time(vm, drift_cycles, 0);

	for (i = 1; i <= nr_vcpus; i++)
		TEST_ASSERT_EQ(pthread_create(&threads[i], NULL, run, vcpus[i]), 0);
	worst = (uint64_t)run(vcpus[0]);

	/* A vCPU that stays in user space holds the others back for good. */
	close(fd);
	for (i = 1; i <= nr_vcpus; i++) {
		uint64_t seen;

		pthread_join(threads[i], (void **)&seen);
		worst = max(worst, seen);
	}
	pr_info("# %u vCPUs, limit %lu: worst drift %lu cycles\n", nr_vcpus, drift_cycles, worst);

	kvm_vm_free(vm);
	return worst;
}

static uint64_t token, sent_tsc, nr_early;

/* Counts a message that came from the future. */
static void receive(void)
{
	nr_early += rdtsc() < READ_ONCE(sent_tsc);
}

static void spin_until(uint64_t round)
{
	while (READ_ONCE(token) != round)
		cpu_relax();
}

/* A vCPU that is done keeps its turn, so the one whose thread ends hiding goes first. */
static void finish(unsigned int id)
{
	spin_until(ROUNDS);
	while (id && !READ_ONCE(finished))
		cpu_relax();
	ucall(UCALL_DONE, 1, nr_early);
}

static void guest_pass_token(unsigned int id)
{
	asm volatile("sti");
	for (uint64_t round = id; round < ROUNDS; round += 2) {
		spin_until(round);
		receive();
		/* Less than half a window could pass for a turn of the loop. */
		udelay(WINDOW_MS * 600);
		STALL_MS(1);
		WRITE_ONCE(sent_tsc, rdtsc());
		WRITE_ONCE(token, round + 1);
	}
	finish(id);
}

static void ipi_handler(struct ex_regs *regs)
{
	receive();
	WRITE_ONCE(token, token + 1);
	x2apic_write_reg(APIC_EOI, 0);
}

/* vCPU 0 has the first turn in each window, so its target is behind it. */
static void guest_send_ipis(unsigned int id)
{
	x2apic_enable();
	asm volatile("sti");
	if (id) {
		WRITE_ONCE(token, 1);
		while (READ_ONCE(token) != ROUNDS)
			;
	}
	for (uint64_t round = 1; !id && round < ROUNDS; round++) {
		spin_until(round);
		udelay(500);
		WRITE_ONCE(sent_tsc, rdtsc());
		x2apic_write_reg(APIC_ICR, BIT_ULL(32) | APIC_DM_FIXED | IPI_VECTOR);
	}
	finish(id);
}

/* Two vCPUs take turns. Returns how often one heard from the other too soon. */
static long count_early(void *guest_code)
{
	struct kvm_vm *vm = vm_create(2);
	struct kvm_vcpu *vcpus[2];
	pthread_t thread;
	long early;
	int fd;

	vm_install_exception_handler(vm, IPI_VECTOR, ipi_handler);
	for (unsigned int i = 0; i < 2; i++) {
		vcpus[i] = vm_vcpu_add(vm, i, guest_code);
		vcpu_args_set(vcpus[i], 1, i);
	}
	fd = hide_time(vm, cycles(2 * WINDOW_MS), 1);

	TEST_ASSERT_EQ(pthread_create(&thread, NULL, run, vcpus[1]), 0);
	early = (long)run(vcpus[0]);
	TEST_ASSERT(get_stats(fd, 0).uncertain_cycles + get_stats(fd, 1).uncertain_cycles,
		    "The contact was not noticed");
	close(fd);
	WRITE_ONCE(*(bool *)addr_gva2hva(vm, (vm_vaddr_t)&finished), true);
	pthread_join(thread, NULL);
	kvm_vm_free(vm);
	return early;
}

int main(void)
{
	const uint32_t modes[] = {
		APIC_LVT_TIMER_ONESHOT, APIC_LVT_TIMER_PERIODIC, APIC_LVT_TIMER_TSCDEADLINE,
	};

	TEST_REQUIRE(kvm_has_cap(KVM_CAP_GET_TSC_KHZ));

	test_refusals();
	test_only_its_own_vm_is_hidden_from();
	for (int i = 0; i < ARRAY_SIZE(modes); i++) {
		test_timer(modes[i], false);
		test_timer(modes[i], true);
	}

	for (int nr_vcpus = 2; nr_vcpus <= MAX_VCPUS; nr_vcpus *= 4)
		TEST_ASSERT(worst_drift(nr_vcpus, cycles(DRIFT_MS)) <= cycles(LATE_MS),
			    "%d vCPUs drifted apart", nr_vcpus);
	TEST_ASSERT(worst_drift(2, 0) > cycles(LATE_MS), "No limit, yet no drift");

	TEST_ASSERT_EQ(count_early(guest_send_ipis), 0);
	/* A turn can end between passing the token and spinning for it. */
	TEST_ASSERT(count_early(guest_pass_token) < ROUNDS / 4, "Spins ended too soon");
	return 0;
}
