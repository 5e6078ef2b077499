// SPDX-License-Identifier: GPL-2.0
/* Takes over DiME's first two instances. Boot with reserve_mem=16M:2M:direct_segment. */
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#include "../kselftest_harness.h"

#define PAGE		4096UL
#define MiB		(1UL << 20)
#define TIMEOUT		900

#define DIME		"/proc/dime_config"
#define DIME_POLICY	"/proc/dime_prp_config"
#define BADGER		"/proc/badger_trap"
#define SEGMENT		"/dev/direct-segment"
#define JOIN_FIRST	"instance_id=0 pid=0"
#define NO_DELAY	"latency_ns=0 bandwidth_bps=1000000000000000 shared_link=0 trap_ns=0"

#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
/* For a child, whose status is all that the test sees. */
#define CHECK(holds)		((holds) ? (void)0 : _exit(__LINE__ % 255 + 1))

/* The kernel would write to this area, and so fault, after each preemption. */
static void stop_rseq(void)
{
	syscall(SYS_rseq, __builtin_thread_pointer() + __rseq_offset, sizeof(struct rseq),
		RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
}

/* Returns an errno. */
static int say(int fd, const char *format, ...)
{
	char text[256];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return write(fd, text, length) < 0 ? errno : 0;
}

static long dime_count(const char *path, int instance, const char *name)
{
	char header[512], row[512] = "", *in_header, *in_row, *title, *value;
	FILE *file = fopen(path, "r");

	CHECK(file && fgets(header, sizeof(header), file));
	for (int i = 0; i <= instance; i++)
		CHECK(fgets(row, sizeof(row), file));
	fclose(file);

	title = strtok_r(header, "\n ", &in_header);
	value = strtok_r(row, "\n ", &in_row);
	while (strcmp(title, name)) {
		title = strtok_r(NULL, "\n ", &in_header);
		value = strtok_r(NULL, "\n ", &in_row);
	}
	return value ? atol(value) : 0;
}

static long badger_count(int fd, const char *name)
{
	char text[512] = "";

	CHECK(pread(fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, name));
	return atol(strstr(text, name) + strlen(name));
}

static char *map(size_t size)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(mem != MAP_FAILED);
	return mem;
}

/* What a trapped child does. */
struct job {
	void (*work)(struct job job);
	char *mem;
	long pages, count, stride;
};

static pid_t start(int fd, const char *join, struct job job)
{
	pid_t pid = fork();

	if (pid)
		return pid;
	CHECK(!say(fd, "%s", join));
	job.work(job);
	_exit(0);
}

static int finish(pid_t pid)
{
	int status;

	CHECK(waitpid(pid, &status, 0) == pid);
	return status;
}

static void alternate(struct job job)
{
	char *first = job.mem, *second = job.mem + PAGE;

	for (long left = job.count; left; left--) {
		WRITE_ONCE(*first, 1);
		WRITE_ONCE(*second, 1);
	}
}

static void sweep(struct job job)
{
	for (long page = 0; page < job.pages; page++)
		WRITE_ONCE(job.mem[page * PAGE], 1);
	for (long page = job.pages - job.count; page < job.pages; page++)
		WRITE_ONCE(job.mem[page * PAGE], 1);
}

static void scatter(struct job job)
{
	char *mem = job.mem;
	long pages = job.pages, stride = job.stride ?: PAGE;
	uint64_t state = 1;

	for (long left = job.count; left; left--) {
		state = state * 6364136223846793005 + 1442695040888963407;
		WRITE_ONCE(mem[(state >> 33) % pages * stride], 1);
	}
}

/* A pass over cold pages, with a few hot ones used between each two. */
static void hot_and_cold(struct job job)
{
	for (long page = job.count; page < job.pages; page++) {
		WRITE_ONCE(job.mem[page * PAGE], 1);
		for (long hot = 0; hot < job.count; hot++)
			WRITE_ONCE(job.mem[hot * PAGE], 1);
	}
}

static void read_all(struct job job)
{
	for (long page = 0; page < job.pages; page++)
		CHECK(!__atomic_load_n(&job.mem[page * PAGE], __ATOMIC_RELAXED));
}

static void sweep_around_a_child(struct job job)
{
	pid_t child;

	sweep(job);
	child = fork();
	if (child)
		CHECK(!finish(child));
	sweep(job);
}

FIXTURE(dime) {
	int fd;
	char *mem;
};

FIXTURE_SETUP(dime)
{
	self->fd = open(DIME, O_WRONLY);
	if (self->fd < 0)
		SKIP(return, "cannot open " DIME);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	self->mem = map(4000 * PAGE);
	for (int id = 0; id < 2; id++)
		ASSERT_EQ(0, say(self->fd, "instance_id=%d policy=fifo pid= " NO_DELAY, id));
}

FIXTURE_TEARDOWN(dime)
{
	close(self->fd);
}

/* How much a column grows while a child does a job in the first instance. */
#define GROWTH(path, column, ...) ({						\
	long before = dime_count(path, 0, column);				\
	struct job job = { __VA_ARGS__ };					\
										\
	job.mem = job.mem ?: self->mem;						\
	EXPECT_EQ(0, finish(start(self->fd, JOIN_FIRST, job)));			\
	dime_count(path, 0, column) - before;					\
})
#define FAULTS(...)	GROWTH(DIME, "page_fault_count", __VA_ARGS__)
/* For the child's own text and stack. */
#define SLACK		40

TEST_F(dime, refuses_bad_settings)
{
	int fd = self->fd;

	ASSERT_EQ(0, say(fd, "instance_id=0 local_npages=7 page_fault_count=3\r\n"));
	EXPECT_EQ(EINVAL, say(fd, "local_npages=8"));
	EXPECT_EQ(EINVAL, say(fd, "instance_id=49 local_npages=8"));
	EXPECT_EQ(EINVAL, say(fd, "instance_id=0 local_npages=8 colour=red"));
	EXPECT_EQ(EINVAL, say(fd, "instance_id=0 local_npages=8 latency_ns=-1"));
	EXPECT_EQ(EINVAL, say(fd, "instance_id=0 local_npages=8 policy=mru"));
	EXPECT_EQ(EINVAL, say(fd, "instance_id=0 local_npages"));
	EXPECT_EQ(ERANGE, say(fd, "instance_id=0 local_npages=8 bandwidth_bps=0"));
	EXPECT_EQ(ESRCH, say(fd, "instance_id=0 local_npages=8 pid=0,2000000000"));
	ASSERT_EQ(0, say(fd, "instance_id=1 local_npages=0 pid=0"));
	EXPECT_EQ(getpid(), dime_count(DIME, 1, "pid"));
	EXPECT_EQ(EBUSY, say(fd, "instance_id=0 local_npages=8 pid=0"));
	ASSERT_EQ(0, say(fd, "instance_id=1 pid="));
	EXPECT_EQ(0, dime_count(DIME, 1, "pid"));
	EXPECT_EQ(7, dime_count(DIME, 0, "local_npages"));
}

TEST_F_TIMEOUT(dime, one_slot_misses_every_time, TIMEOUT)
{
	long faults[2];

	stop_rseq();
	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=1"));
	for (int i = 0; i < 2; i++)
		faults[i] = GROWTH(DIME, "an_pagefaults", alternate, .count = 1 + 1000 * i);
	EXPECT_EQ(2000, faults[1] - faults[0]);
}

TEST_F_TIMEOUT(dime, a_sweep_refaults_only_past_local_memory, TIMEOUT)
{
	static const long tails[] = { 0, 500, 900, 1100, 1500, 2000 };

	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=1000"));
	for (int i = 0; i < ARRAY_SIZE(tails); i++) {
		long ideal = 2000 + (tails[i] > 1000 ? tails[i] : 0);
		long faults = FAULTS(sweep, .pages = 2000, .count = tails[i]);

		TH_LOG("the last %ld: %ld faults", tails[i], faults);
		EXPECT_LE(ideal, faults);
		EXPECT_GE(ideal + SLACK, faults);
	}
}

TEST_F_TIMEOUT(dime, policies, TIMEOUT)
{
	long faults;

	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=100"));
	EXPECT_LT(2300, FAULTS(hot_and_cold, .pages = 2000, .count = 20));
	/* The thread's evictions would depend on timing. */
	ASSERT_EQ(0, say(self->fd, "instance_id=0 policy=lru free_list_max_size=0"));
	EXPECT_GT(2150, FAULTS(hot_and_cold, .pages = 2000, .count = 20));

	/* FIFO never hits in a cycle that is too long. */
	ASSERT_EQ(0, say(self->fd, "instance_id=0 policy=random local_npages=1000"));
	faults = FAULTS(sweep, .pages = 1100, .count = 1100);
	EXPECT_LT(1500, faults);
	EXPECT_GT(2000, faults);

	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=0"));
	EXPECT_GE(2000 + SLACK, FAULTS(sweep, .pages = 2000, .count = 2000));
}

TEST_F_TIMEOUT(dime, lru_frees_slots_in_the_background, TIMEOUT)
{
	long writebacks = dime_count(DIME_POLICY, 0, "writebacks"), resident = 400;

	ASSERT_EQ(0, say(self->fd, "instance_id=0 policy=lru local_npages=400 pid=0 %s",
			 "free_list_max_size=4000"));
	sweep((struct job) { .mem = self->mem, .pages = 2000 });
	for (int tries = 0; tries < 600 && resident > 300; tries++) {
		usleep(100000);
		resident = dime_count(DIME_POLICY, 0, "resident");
	}
	EXPECT_GE(300, resident);
	EXPECT_LT(writebacks, dime_count(DIME_POLICY, 0, "writebacks"));
}

TEST_F_TIMEOUT(dime, fault_around_hides_no_file_page, TIMEOUT)
{
	int file = memfd_create("pages", 0);
	char *mem;

	ASSERT_EQ(0, fallocate(file, 0, 0, 500 * PAGE));
	for (int page = 0; page < 500; page++)
		ASSERT_EQ(1, pwrite(file, "", 1, page * PAGE));
	mem = mmap(NULL, 500 * PAGE, PROT_READ, MAP_SHARED, file, 0);
	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=100"));
	EXPECT_LE(500, GROWTH(DIME, "pc_pagefaults", read_all, mem, .pages = 500));
}

TEST_F_TIMEOUT(dime, children_share_the_pool_of_their_instance_alone, TIMEOUT)
{
	long others = dime_count(DIME, 1, "page_fault_count");

	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=1000"));
	/* Each would fit by itself, but the child pushes out 600 of its parent's pages. */
	EXPECT_LE(800 + 800 + 600, FAULTS(sweep_around_a_child, .pages = 800));
	EXPECT_EQ(others, dime_count(DIME, 1, "page_fault_count"));
	EXPECT_EQ(0, dime_count(DIME_POLICY, 0, "resident"));
}

TEST_F_TIMEOUT(dime, faults_take_as_long_as_asked, TIMEOUT)
{
	long faults = dime_count(DIME, 0, "page_fault_count");
	long achieved = dime_count(DIME, 0, "time_pfh_ap_inject");
	long asked;

	ASSERT_EQ(0, say(self->fd, "instance_id=0 latency_ns=10000 bandwidth_bps=10000000000"));
	asked = GROWTH(DIME_POLICY, "time_asked", sweep, .pages = 1000);
	EXPECT_EQ(23276 * (dime_count(DIME, 0, "page_fault_count") - faults), asked);
	EXPECT_LE(asked, dime_count(DIME, 0, "time_pfh_ap_inject") - achieved);
}

TEST_F_TIMEOUT(dime, the_trap_counts_as_handling, TIMEOUT)
{
	ASSERT_EQ(0, say(self->fd, "instance_id=0 local_npages=0 trap_ns=10000000"));
	EXPECT_LE(1000 * 10000000L, GROWTH(DIME, "time_pfh", sweep, .pages = 1000));
}

TEST_F_TIMEOUT(dime, faults_queue_only_for_a_shared_link, TIMEOUT)
{
	for (int shared = 0; shared < 2; shared++) {
		struct job job = { sweep, self->mem, .pages = 50 };
		long queued;
		pid_t rival;

		for (int id = 0; id < 2; id++)
			ASSERT_EQ(0, say(self->fd, "instance_id=%d local_npages=0 %s=%d", id,
					 "bandwidth_bps=3276800 shared_link", shared));
		rival = start(self->fd, "instance_id=1 pid=0", job);
		queued = GROWTH(DIME_POLICY, "time_queued", sweep, .pages = 50);
		EXPECT_EQ(0, finish(rival));
		EXPECT_EQ(shared, queued > 0);
	}
}

FIXTURE(badger) {
	int fd;
};

FIXTURE_SETUP(badger)
{
	self->fd = open(BADGER, O_RDWR);
	if (self->fd < 0)
		SKIP(return, "cannot open " BADGER);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	stop_rseq();
}

FIXTURE_TEARDOWN(badger)
{
	close(self->fd);
}

#define RUN(...)	ASSERT_EQ(0, finish(start(self->fd, "pid=0", (struct job) { __VA_ARGS__ })))
#define COUNT(name)	badger_count(self->fd, name)
#define ACCESSES	100000

#define EXPECT_WITHIN_1_PERCENT(ideal, seen) do {				\
	TH_LOG(#seen ": %.4f, ideally %.4f", (double)(seen), (double)(ideal));	\
	EXPECT_TRUE((seen) > 0.99 * (ideal) && (seen) < 1.01 * (ideal));	\
} while (0)

TEST_F(badger, refuses_bad_settings)
{
	EXPECT_EQ(EINVAL, say(self->fd, "method=guess"));
	EXPECT_EQ(EINVAL, say(self->fd, "tlb_4k=10:4"));
	EXPECT_EQ(ERANGE, say(self->fd, "tlb_2m=0"));
	EXPECT_EQ(EINVAL, say(self->fd, "segment=2000-1000"));
	EXPECT_EQ(EINVAL, say(self->fd, "segment=1000"));
	ASSERT_EQ(0, say(self->fd, "pid=0"));
	EXPECT_EQ(EBUSY, say(self->fd, "tlb_4k=64"));
	EXPECT_EQ(1, COUNT("processes"));
}

TEST_F_TIMEOUT(badger, uniform_accesses_miss_as_theory_says, TIMEOUT)
{
	char *mem = map(2048 * PAGE);
	double rate, share;

	ASSERT_EQ(0, say(self->fd, "tlb_4k=512:4 segment=%p-%p", mem, mem + 1536 * PAGE));
	RUN(scatter, mem, .pages = 2048, .count = ACCESSES);
	rate = (double)(COUNT("tlb_4k_inside") + COUNT("tlb_4k_outside")) / ACCESSES;
	share = COUNT("tlb_4k_inside") / rate / ACCESSES;
	EXPECT_WITHIN_1_PERCENT(1 - 512.0 / 2048, rate);
	EXPECT_WITHIN_1_PERCENT(1536.0 / 2048, share);
	EXPECT_GT(SLACK, COUNT("tlb_2m_inside"));
}

TEST_F_TIMEOUT(badger, large_pages_are_modelled_in_the_same_run, TIMEOUT)
{
	char *mem = (char *)(((uintptr_t)map(17UL << 30) | ((1 << 30) - 1)) + 1);
	double rate_2m, rate_1g;

	ASSERT_EQ(0, say(self->fd, "tlb_2m=32 tlb_1g=4"));
	RUN(scatter, mem, .pages = 128, .count = ACCESSES, .stride = 128 * MiB);
	rate_2m = (double)COUNT("tlb_2m_inside") / ACCESSES;
	rate_1g = (double)COUNT("tlb_1g_inside") / ACCESSES;
	EXPECT_WITHIN_1_PERCENT(1 - 32.0 / 128, rate_2m);
	EXPECT_WITHIN_1_PERCENT(1 - 4.0 / 16, rate_1g);
}

TEST_F_TIMEOUT(badger, poison_counts_walks_and_not_hits, TIMEOUT)
{
	char *mem = map(16384 * PAGE);
	long misses;

	ASSERT_EQ(0, say(self->fd, "method=poison"));
	RUN(alternate, mem, .count = 1000);
	misses = COUNT("tlb_4k_inside");
	if (misses >= 2000)
		SKIP(return, "the kernel cannot load user mode's TLB here");
	EXPECT_GT(100, misses);

	RUN(sweep, mem, .pages = 16384, .count = 16384);
	EXPECT_LT(16384 * 3 / 2, COUNT("tlb_4k_inside") - misses);
}

static void use_segment(struct job job)
{
	int fd = open(SEGMENT, O_RDWR), pagemap = open("/proc/self/pagemap", O_RDONLY);
	char *mem = mmap(NULL, job.pages * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uint64_t entry, first = 0;

	CHECK(mem != MAP_FAILED);
	CHECK(open(SEGMENT, O_RDWR) < 0 && errno == EBUSY);
	/* Backwards, which an allocator would not make contiguous. */
	for (long page = job.pages - 1; page >= 0; page--) {
		uintptr_t virtual = (uintptr_t)mem / PAGE + page;

		CHECK(!mem[page * PAGE]);
		WRITE_ONCE(mem[page * PAGE], 1);
		CHECK(pread(pagemap, &entry, sizeof(entry), virtual * sizeof(entry)) > 0);
		entry &= (1UL << 55) - 1;
		first = first ?: entry - virtual;
		CHECK(entry && entry - virtual == first);
	}
	sweep(job);
}

TEST_F_TIMEOUT(badger, a_segment_has_one_offset_and_is_the_primary_region, TIMEOUT)
{
	if (access(SEGMENT, F_OK))
		SKIP(return, "there is no " SEGMENT);
	/* The second user must not see what the first wrote. */
	for (int user = 1; user <= 2; user++) {
		RUN(use_segment, map(2000 * PAGE), .pages = 2000);
		EXPECT_LE(2000 * user, COUNT("tlb_4k_inside"));
		EXPECT_GE((2000 + SLACK) * user, COUNT("tlb_4k_inside"));
		EXPECT_LE(2000 * user, COUNT("tlb_4k_outside"));
	}
}

#define THREADS		3
#define CHURN_PAGES	600

static pthread_mutex_t turns = PTHREAD_MUTEX_INITIALIZER;
static long rounds_done;

static void stamp(char *mem, long pages, long value)
{
	for (long page = 0; page < pages; page++)
		*(long *)(mem + page * PAGE) = value + page;
}

static void check_stamps(char *mem, long pages, long value)
{
	for (long page = 0; page < pages; page++)
		CHECK(*(long *)(mem + page * PAGE) == value + page);
}

static void *churn(void *rounds)
{
	const size_t size = CHURN_PAGES * PAGE;

	for (long round = 1; round <= (long)rounds; round++) {
		char *mem = map(size), *target = map(2 * size);
		int file = memfd_create("churn", 0);
		pid_t child;

		madvise(mem, size, round % 2 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
		stamp(mem, CHURN_PAGES, round);
		mem = mremap(mem, size, 2 * size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
		CHECK(mem == target && !mprotect(mem, size, PROT_READ));
		check_stamps(mem, CHURN_PAGES, round);
		CHECK(getrandom(mem, 1, GRND_INSECURE) < 0 && errno == EFAULT);
		CHECK(!mprotect(mem, size, PROT_READ | PROT_WRITE));

		child = fork();
		if (!child) {
			check_stamps(mem, 50, round);
			stamp(mem, 50, -1);
			execl("/proc/self/exe", "pagetrap_test", "--exit", NULL);
			_exit(1);
		}
		CHECK(!finish(child));

		/* Unaligned, so that each copy needs two pages at once. */
		CHECK(pwrite(file, mem + 8, 20 * PAGE, 0) == 20 * PAGE);
		CHECK(!madvise(mem + PAGE, 19 * PAGE, MADV_DONTNEED) && !mem[PAGE]);
		CHECK(pread(file, mem + 8, 20 * PAGE, 0) == 20 * PAGE);
		check_stamps(mem, CHURN_PAGES, round);

		CHECK(mmap(mem, 20 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   file, 0) == mem);
		stamp(mem, 20, round);
		CHECK(!ftruncate(file, 10 * PAGE));
		check_stamps(mem, 10, round);
		CHECK(!munmap(mem, 2 * size) && !close(file));

		pthread_mutex_lock(&turns);
		rounds_done++;
		pthread_mutex_unlock(&turns);
	}
	return NULL;
}

static void churn_in_threads(struct job job)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, churn, (void *)job.count));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
	CHECK(rounds_done == THREADS * job.count);
}

FIXTURE(lifetime) {
	int fd;
};

FIXTURE_VARIANT(lifetime) {
	const char *path, *settings, *join;
};

#define IN_FIRST	"instance_id=0 " NO_DELAY " "

FIXTURE_VARIANT_ADD(lifetime, fifo) { DIME, IN_FIRST "policy=fifo local_npages=2", JOIN_FIRST };
FIXTURE_VARIANT_ADD(lifetime, lru) { DIME, IN_FIRST "policy=lru local_npages=99", JOIN_FIRST };
FIXTURE_VARIANT_ADD(lifetime, random) { DIME, IN_FIRST "policy=random local_npages=9", JOIN_FIRST };
FIXTURE_VARIANT_ADD(lifetime, model) { BADGER, "tlb_4k=64:4", "pid=0" };
FIXTURE_VARIANT_ADD(lifetime, poison) { BADGER, "method=poison", "pid=0" };

FIXTURE_SETUP(lifetime)
{
	self->fd = open(variant->path, O_RDWR | O_CLOEXEC);
	if (self->fd < 0)
		SKIP(return, "cannot open %s", variant->path);
	ASSERT_EQ(0, say(self->fd, "%s", variant->settings));
	prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

FIXTURE_TEARDOWN(lifetime)
{
	close(self->fd);
}

static long left_behind(int fd, const char *path)
{
	while (wait(NULL) > 0)
		;
	return strcmp(path, DIME) ? badger_count(fd, "processes") :
				    dime_count(DIME_POLICY, 0, "resident");
}

TEST_F_TIMEOUT(lifetime, answers_stay_right, TIMEOUT)
{
	struct job job = { churn_in_threads, .count = 2 };

	EXPECT_EQ(0, finish(start(self->fd, variant->join, job)));
	EXPECT_EQ(0, left_behind(self->fd, variant->path));
}

TEST_F_TIMEOUT(lifetime, killed_at_any_moment, TIMEOUT)
{
	struct job job = { churn_in_threads, .count = 1000000 };

	for (int round = 0; round < 8; round++) {
		pid_t pid = start(self->fd, variant->join, job);

		usleep(round * 60000);
		kill(pid, SIGKILL);
		EXPECT_EQ(SIGKILL, finish(pid));
		EXPECT_EQ(0, left_behind(self->fd, variant->path));
	}
}

TEST_F_TIMEOUT(lifetime, attached_and_let_go_at_any_moment, TIMEOUT)
{
	bool is_dime = !strcmp(variant->path, DIME);
	pid_t pid = fork();
	int status;

	if (!pid) {
		churn_in_threads((struct job) { .count = 6 });
		_exit(0);
	}
	while (!waitpid(pid, &status, WNOHANG)) {
		int fd = open(variant->path, O_RDWR);
		int err = say(fd, "%s pid=%d", variant->settings, pid);

		EXPECT_TRUE(!err || err == ESRCH);
		usleep(20000);
		if (is_dime)
			EXPECT_EQ(0, say(fd, "instance_id=0 local_npages=50 pid="));
		close(fd);
		usleep(5000);
	}
	EXPECT_EQ(0, status);
	EXPECT_EQ(0, left_behind(self->fd, variant->path));
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--exit"))
		return 0;
	return test_harness_run(argc, argv);
}
