// SPDX-License-Identifier: GPL-2.0
/* Changes the whole machine's huge pages and fragments its memory, so give it a small one. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "../kselftest_harness.h"

#define PAGE		4096UL
#define HUGE		(2UL << 20)
#define TIMEOUT		900

/* A mapping of eight huge pages. */
#define AREA		((char *)0x100000000000)
#define AREA_BYTES	(8 * HUGE)
#define UPPER_HALF	"addr,>,0x100000800000,addr,<,0x100001000000"

#define THP		"/sys/kernel/mm/transparent_hugepage/"
#define ECON		"/sys/kernel/mm/mm_econ/"
#define ZERO		"/sys/module/asynczero/parameters/"
#define FILTERS		"/proc/self/mmap_filters"

#define MARK_HUGE	(1 << 0)
#define MARK_CLEARED	(1 << 17)
#define MARK_PREZEROED	(1 << 22)

#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
/* Ends the test's process with the line's number. */
#define CHECK(holds)	((holds) ? (void)0 : _exit(__LINE__ % 250 + 5))

static void set(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	CHECK(write(fd, text, strlen(text)) == strlen(text));
	close(fd);
}

static char *get(const char *path)
{
	static char text[1 << 14];
	FILE *file = fopen(path, "r");

	CHECK(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

static long counter(const char *path, const char *name)
{
	return atol(strstr(get(path), name) + strlen(name));
}

static char *map(void *at, size_t bytes, int flags)
{
	char *memory = mmap(at, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0) | flags, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Maps the area afresh, and returns a digit for each 2 MiB: 1 if a store made it a huge page. */
static char *huge_pages(void)
{
	static char digits[9];

	map(AREA, AREA_BYTES, 0);
	for (int i = 0; i < 8; i++) {
		unsigned char is_resident;

		WRITE_ONCE(AREA[i * HUGE], 1);
		CHECK(!mincore(AREA + i * HUGE + PAGE, PAGE, &is_resident));
		digits[i] = '0' + (is_resident & 1);
	}
	return digits;
}

static long faults_in_touching(char *memory, size_t bytes)
{
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	for (size_t at = 0; at < bytes; at += PAGE)
		WRITE_ONCE(memory[at], 1);
	getrusage(RUSAGE_SELF, &after);
	return after.ru_minflt - before.ru_minflt;
}

static size_t free_bytes(void)
{
	struct sysinfo info;

	sysinfo(&info);
	return info.freeram * info.mem_unit & ~(HUGE - 1);
}

static void fill_the_pool(void)
{
	long first = atol(get(ZERO "pages_zeroed"));

	set(ZERO "count", "65536");
	set(ZERO "mode", "1");
	set(ZERO "enabled", "1");
	while (atol(get(ZERO "pages_zeroed")) < first + 2 * AREA_BYTES / PAGE)
		usleep(10000);
}

/* The marks that all of the area's faults share, and the quickest one's cycles. */
static uint64_t trace_huge_faults(uint64_t *cycles)
{
	uint64_t record[8], marks = ~0ULL;
	int fd = open("/proc/pftrace", O_RDONLY), seen = 0;

	set("/proc/pftrace_threshold", "0");
	set("/proc/pftrace_enable", "1");
	huge_pages();
	set("/proc/pftrace_enable", "0");
	for (*cycles = ~0ULL; read(fd, record, sizeof(record)) > 0;) {
		if (!(record[0] & MARK_HUGE))
			continue;
		seen++;
		marks &= record[0];
		if (record[2] - record[1] < *cycles)
			*cycles = record[2] - record[1];
	}
	close(fd);
	CHECK(seen == 8);
	return marks;
}

FIXTURE(econ) {};

FIXTURE_SETUP(econ)
{
	set(THP "enabled", "always");
	set(THP "defrag", "always");
	set(ECON "enabled", "1");
}

FIXTURE_TEARDOWN_PARENT(econ)
{
	set(ECON "enabled", "0");
	set(ZERO "enabled", "0");
	set(ZERO "mode", "0");
	set(ZERO "count", "10");
	set(THP "huge_addr", "\n");
	set(THP "huge_addr_comm", "\n");
	set("/proc/mm_stats_enable", "0");
	set("/proc/pftrace_enable", "0");
}

TEST_F_TIMEOUT(econ, only_the_favoured_half_gets_huge_pages, TIMEOUT)
{
	EXPECT_STREQ("00000000", huge_pages());
	set(FILTERS, "huge,mmap,200001," UPPER_HALF "\nhuge,mmap,200000\n");
	EXPECT_STREQ("00001111", huge_pages());
	set(ECON "enabled", "0");
	EXPECT_STREQ("11111111", huge_pages());
}

TEST_F_TIMEOUT(econ, an_eager_range_takes_no_later_faults, TIMEOUT)
{
	set(FILTERS, "eager,mmap,1000000," UPPER_HALF "\neager,heap,1000000\neager,mmap,1\n");
	map(AREA, AREA_BYTES, 0);
	EXPECT_LE(AREA_BYTES / 2 / PAGE, faults_in_touching(AREA, AREA_BYTES / 2));
	EXPECT_EQ(0, faults_in_touching(AREA + AREA_BYTES / 2, AREA_BYTES / 2));
	EXPECT_EQ(0, faults_in_touching((char *)sbrk(HUGE + PAGE) + PAGE, HUGE));
}

TEST_F_TIMEOUT(econ, a_prezeroed_fault_clears_nothing, TIMEOUT)
{
	uint64_t cleared, prezeroed, both = MARK_CLEARED | MARK_PREZEROED;

	set(FILTERS, "huge,mmap,1000000\n");
	EXPECT_EQ(MARK_CLEARED, trace_huge_faults(&cleared) & both);
	fill_the_pool();
	EXPECT_EQ(MARK_PREZEROED, trace_huge_faults(&prezeroed) & both);
	ksft_print_msg("cycles: %lu cleared, %lu prezeroed\n", cleared, prezeroed);
}

TEST_F_TIMEOUT(econ, a_prezeroed_page_holds_no_stale_byte, TIMEOUT)
{
	static const char zeros[HUGE];
	size_t bytes = free_bytes() / 4 * 3;

	set(ECON "enabled", "0");
	munmap(memset(map(NULL, bytes, 0), 0xa5, bytes), bytes);

	/* Only a page that costs nothing is worth so little. */
	set(ECON "enabled", "1");
	set(FILTERS, "huge,mmap,1\n");
	for (int round = 0; round < 4; round++) {
		fill_the_pool();
		ASSERT_STREQ("11111111", huge_pages());
		for (char *at = AREA; at < AREA + AREA_BYTES; at += HUGE)
			ASSERT_EQ(0, memcmp(at + 1, zeros, HUGE - 1));
		memset(AREA, 0xa5, AREA_BYTES);
		set(ZERO "enabled", "0");
	}
}

TEST_F_TIMEOUT(econ, the_pool_gives_way, TIMEOUT)
{
	size_t bytes = free_bytes() / 4 * 3;

	fill_the_pool();
	while (free_bytes() >= bytes)
		usleep(10000);
	set(ZERO "sleep", "1000000");
	usleep(300000);
	set(ZERO "sleep", "100");
	EXPECT_LE(bytes / PAGE, faults_in_touching(map(NULL, bytes, 0), bytes));
}

TEST_F_TIMEOUT(econ, ranges_follow_the_address_space, TIMEOUT)
{
	int status;

	set(FILTERS, "huge,mmap,7," UPPER_HALF "\neager,data,010,len,>,0\n");
	map(AREA, 6 * HUGE, 0);
	ASSERT_EQ(AREA, mremap(AREA, 6 * HUGE, AREA_BYTES, 0));
	munmap(AREA + 5 * HUGE, HUGE);
	if (!fork()) {
		CHECK(!strcmp(strchr(get("/proc/self/mem_ranges"), '\n'),
			      "\nhuge,0x100000800000,0x100000a00000,0x200000,0x7\n"
			      "huge,0x100000c00000,0x100001000000,0x400000,0x7\n"));
		execlp("sh", "sh", "-c", "grep -q '^eager,data,0x8,len,>,0x0$' " FILTERS
		       " && [ $(grep -c '^[he]' /proc/self/mem_ranges) = 1 ]", NULL);
		_exit(1);
	}
	wait(&status);
	EXPECT_EQ(0, status);
}

TEST_F_TIMEOUT(econ, only_the_owner_writes_a_profile, TIMEOUT)
{
	char path[64];
	int status;

	snprintf(path, sizeof(path), "/proc/%d/mmap_filters", getpid());
	if (!fork()) {
		CHECK(!setuid(65534) && !prctl(PR_SET_DUMPABLE, 1));
		CHECK(open(path, O_WRONLY) < 0 && errno == EACCES);
		set(FILTERS, "huge,mmap,1\n");
		_exit(0);
	}
	wait(&status);
	EXPECT_EQ(0, status);
}

TEST_F_TIMEOUT(econ, addresses_get_huge_pages_when_others_have_none, TIMEOUT)
{
	static const char * const expected[] = { "00100000", "11000000", "00111111", "00110001" };

	set(ECON "enabled", "0");
	set(THP "enabled", "never");
	set(THP "huge_addr_comm", "chosen");
	set(THP "huge_addr", "0x100000400000 0x100000800000;17592200724480 17592202821632");
	EXPECT_STREQ("00000000", huge_pages());
	prctl(PR_SET_NAME, "chosen");
	for (int mode = 0; mode < 4; mode++) {
		set(THP "huge_addr_mode", (char []){ '0' + mode, '\0' });
		EXPECT_STREQ(expected[mode], huge_pages());
	}
}

TEST_F_TIMEOUT(econ, fast_faults_are_counted, TIMEOUT)
{
	set(FILTERS, "huge,mmap,1000000," UPPER_HALF "\n");
	set("/proc/mm_huge_page_fault_cycles_min", "0xffffffffffff");
	set("/proc/pftrace_threshold", "0xffffffffffff");
	set("/proc/mm_stats_enable", "1");
	set("/proc/pftrace_enable", "1");
	huge_pages();
	EXPECT_EQ(4, atol(get("/proc/mm_huge_page_fault_cycles")));
	EXPECT_EQ(4, counter("/proc/pftrace_rejected", "20001:"));
	EXPECT_STREQ("", get("/proc/pftrace"));
	set("/proc/mm_huge_page_fault_cycles_min", "0");
	EXPECT_EQ(0, atol(get("/proc/mm_huge_page_fault_cycles")));
}

/* Last, since memory does not at once recover. */
TEST_F_TIMEOUT(econ, a_small_benefit_never_stalls_for_compaction, TIMEOUT)
{
	size_t bytes = 2 * free_bytes();
	char *pins = AREA + AREA_BYTES;
	long stalls;

	/* Takes each free huge page, and keeps a base page of it. */
	set(THP "defrag", "never");
	set(FILTERS, "huge,mmap,1000000000\n");
	map(pins, bytes, MAP_NORESERVE);
	for (char *at = pins; at < pins + bytes; at += HUGE) {
		WRITE_ONCE(*at, 1);
		madvise(at + PAGE, HUGE - PAGE, MADV_DONTNEED);
		madvise(at, PAGE, MADV_COLD);
	}
	set(THP "defrag", "always");

	stalls = counter("/proc/vmstat", "compact_stall");
	EXPECT_STREQ("00000000", huge_pages());
	EXPECT_EQ(stalls, counter("/proc/vmstat", "compact_stall"));

	set(ECON "enabled", "0");
	huge_pages();
	EXPECT_LT(stalls, counter("/proc/vmstat", "compact_stall"));
}

TEST_HARNESS_MAIN
