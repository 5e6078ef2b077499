// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <linux/zerosim.h>

#include "../kselftest_harness.h"

#define MiB		(1UL << 20)
#define GiB		(1UL << 30)
#define PAGE		4096UL
#define PAGE_WORDS	(PAGE / sizeof(uint64_t))
#define FRAME		ZEROSIM_FRAME_SIZE
#define TIMEOUT		600

#define READ_ONCE(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)

FIXTURE(store) {
	int fd, window;
	char *mem;
};

FIXTURE_SETUP(store)
{
	self->fd = open("/dev/zerosim", O_RDWR);
	if (self->fd < 0)
		SKIP(return, "cannot open /dev/zerosim");
}

FIXTURE_TEARDOWN(store)
{
	close(self->fd);
}

static int open_window(int fd, uint64_t offset, uint64_t size)
{
	return ioctl(fd, ZEROSIM_OPEN_WINDOW, &(struct zerosim_window){ offset, size });
}

static char *map(int window, size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, window, 0);
}

#define CREATE(...) do {						\
	struct zerosim_config config = {				\
		.budget = ZEROSIM_MIN_BUDGET, __VA_ARGS__		\
	};								\
	ASSERT_EQ(0, ioctl(self->fd, ZEROSIM_CREATE, &config));		\
	self->window = open_window(self->fd, 0, config.size);		\
	self->mem = map(self->window, config.size);			\
	ASSERT_NE(MAP_FAILED, self->mem);				\
} while (0)

static struct zerosim_stats stats(int fd)
{
	struct zerosim_stats stats = {};

	ioctl(fd, ZEROSIM_GET_STATS, &stats);
	return stats;
}

static uint64_t next_random(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}

enum contents { ZEROS, STRAY_WORD, COLUMNS, TEXT, RANDOM, NR_CONTENTS };

/* The contents follow from the seed, so only seeds need remembering. */
static void fill_page(void *page, uint64_t seed)
{
	enum contents contents = seed % NR_CONTENTS;
	uint64_t *words = page, value = next_random(&seed);

	memset(page, 0, PAGE);
	if (contents == STRAY_WORD)
		words[value % PAGE_WORDS] = value;

	for (size_t i = 0; contents >= COLUMNS && i < PAGE_WORDS; i++) {
		if (contents == COLUMNS)
			words[i] = i % 3 ? value + i * 8 : 0;
		else if (contents == TEXT)
			words[i] = 0x2065687420666f20 + (next_random(&seed) & 0x0303);
		else
			words[i] = next_random(&seed);
	}
}

static bool page_holds(const void *page, uint64_t seed)
{
	uint64_t expected[PAGE_WORDS];

	fill_page(expected, seed);
	return !memcmp(page, expected, PAGE);
}

static long read_bytes(const char *path, const char *name)
{
	FILE *file = fopen(path, "r");
	char line[256];
	long kib = -1;

	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, name, strlen(name)))
			kib = atol(line + strlen(name));
	fclose(file);
	return kib * 1024;
}

TEST_F(store, refuses_bad_requests)
{
	const struct zerosim_config bad[] = {
		{ .size = 0, .budget = 64 * MiB },
		{ .size = FRAME + PAGE, .budget = 64 * MiB },
		{ .size = ZEROSIM_MAX_SIZE + FRAME, .budget = 64 * MiB },
		{ .size = GiB, .budget = MiB },
		{ .size = GiB, .budget = -1 },
		{ .size = GiB, .budget = 64 * MiB, .pool_limit = 65 * MiB },
		{ .size = GiB, .budget = 64 * MiB, .flags = 2 },
		{ .size = GiB, .budget = 64 * MiB, .reserved = { 0, 0, 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-1, ioctl(self->fd, ZEROSIM_CREATE, &bad[i]));
		EXPECT_EQ(EINVAL, errno);
	}
	EXPECT_EQ(-1, open_window(self->fd, 0, FRAME));

	CREATE(.size = GiB);
	EXPECT_EQ(-1, open_window(self->fd, PAGE, FRAME));
	EXPECT_EQ(-1, open_window(self->fd, GiB, FRAME));
	EXPECT_EQ(-1, open_window(self->fd, FRAME, -FRAME));
	EXPECT_EQ(MAP_FAILED, map(self->window, GiB + FRAME));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, GiB, PROT_READ, MAP_PRIVATE, self->window, 0));
	EXPECT_EQ(-1, munmap(self->mem, PAGE));
	EXPECT_EQ(MAP_FAILED, mremap(self->mem, FRAME, FRAME, MREMAP_MAYMOVE | MREMAP_FIXED,
				     map(self->window, 2 * FRAME)));
	EXPECT_EQ(-1, ftruncate(self->window, 0));
}

TEST_F(store, windows_share_memory_and_outlive_the_device)
{
	char path[32], *half;
	int window;

	CREATE(.size = GiB);
	snprintf(path, sizeof(path), "/proc/self/fd/%d",
		 open_window(self->fd, GiB / 2, GiB / 2));
	window = open(path, O_RDWR);
	ASSERT_EQ(GiB / 2, lseek(window, 0, SEEK_END));
	half = map(window, GiB / 2);
	ASSERT_NE(MAP_FAILED, half);
	close(self->fd);

	half[5] = 42;
	EXPECT_EQ(42, self->mem[GiB / 2 + 5]);
	EXPECT_EQ(0, self->mem[5]);
}

TEST_F_TIMEOUT(store, a_sweep_of_zeros_takes_huge_pages_and_no_space, TIMEOUT)
{
	struct zerosim_stats before, after;

	CREATE(.size = GiB);
	before = stats(self->fd);
	for (size_t offset = 0; offset < GiB; offset += PAGE)
		WRITE_ONCE(self->mem[offset], 0);

	after = stats(self->fd);
	EXPECT_EQ(before.stored_bytes, after.stored_bytes_peak);
	EXPECT_EQ(GiB / FRAME, after.huge_faults);
	EXPECT_LT(after.small_faults, after.huge_faults);
	EXPECT_LE(after.resident_bytes, ZEROSIM_MIN_BUDGET + FRAME);
}

static void count_up(uint64_t *mem, size_t size, uint64_t from)
{
	for (size_t i = 0; i < size / sizeof(*mem); i++)
		mem[i] = from + i;
}

static bool counts_up(const uint64_t *mem, size_t size, uint64_t from)
{
	for (size_t i = 0; i < size / sizeof(*mem); i++)
		if (mem[i] != from + i)
			return false;
	return true;
}

TEST_F_TIMEOUT(store, frames_are_encoded_again_only_if_written_to, TIMEOUT)
{
	const size_t size = 4 * ZEROSIM_MIN_BUDGET;
	uint64_t encoded;
	char *other;

	CREATE(.size = size, .pool_limit = 8 * MiB);
	count_up((void *)self->mem, size, 1);
	ASSERT_TRUE(counts_up((void *)self->mem, size, 1));
	encoded = stats(self->fd).evicted_pages;
	ASSERT_TRUE(counts_up((void *)self->mem, size, 1));
	EXPECT_LT(stats(self->fd).evicted_pages - encoded, size / PAGE / 8);

	other = map(self->window, size);
	for (size_t offset = 0; offset < size; offset += FRAME) {
		void *frame = self->mem + offset;

		ASSERT_TRUE(counts_up(frame, FRAME, 1 + offset / sizeof(uint64_t)));
		count_up(offset / FRAME % 2 ? frame : other + offset, FRAME, offset);
	}
	for (size_t offset = 0; offset < size; offset += FRAME)
		ASSERT_TRUE(counts_up((void *)self->mem + offset, FRAME, offset));
}

TEST_F_TIMEOUT(store, interleaved_sweeps_take_huge_pages, TIMEOUT)
{
	const size_t sweeps = 64, each = 8 * FRAME;

	CREATE(.size = sweeps * GiB, .budget = 4 * sweeps * FRAME);
	for (size_t offset = 0; offset < each; offset += PAGE)
		for (size_t i = 0; i < sweeps; i++)
			WRITE_ONCE(self->mem[i * GiB + offset], 0);

	EXPECT_LT(stats(self->fd).small_faults, sweeps * 16);
}

/* The least budget in which a stream is read ahead, and the longest step that makes bursts. */
#define STREAM_BUDGET	(512 * MiB)
#define STREAM_STEP	(8 * PAGE)

static long faults_taken(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt;
}

static size_t wrong_marks(const char *mem, size_t size)
{
	size_t wrong = 0;

	for (size_t offset = 0; offset < size; offset += STREAM_STEP)
		wrong += *(size_t *)(mem + offset) != offset;
	return wrong;
}

TEST_F_TIMEOUT(store, long_streams_are_read_ahead_within_their_mapping, TIMEOUT)
{
	/* Neither end of the window is on the edge of a group. */
	const size_t size = 2 * GiB + 2 * FRAME, frames = size / FRAME;

	CREATE(.size = 8 * GiB, .budget = STREAM_BUDGET, .pool_limit = 8 * MiB);
	for (int falling = 0; falling < 2; falling++) {
		char *mem = map(open_window(self->fd, falling * 4 * GiB + 3 * FRAME, size), size);
		uint64_t loaded = stats(self->fd).huge_faults;
		long faults = faults_taken();

		for (size_t step = 0; step < size; step += STREAM_STEP) {
			size_t offset = falling ? size - STREAM_STEP - step : step;

			WRITE_ONCE(*(size_t *)(mem + offset), offset);
		}
		EXPECT_LT(faults_taken() - faults, frames / 2);
		EXPECT_EQ(frames, stats(self->fd).huge_faults - loaded);
		EXPECT_EQ(0, wrong_marks(mem, size));
	}
}

TEST_F_TIMEOUT(store, reading_more_than_the_budget_leaves_some_for_next_time, TIMEOUT)
{
	const size_t size = 4 * STREAM_BUDGET;
	uint64_t loaded;

	CREATE(.size = size, .budget = STREAM_BUDGET, .pool_limit = 8 * MiB);
	for (size_t offset = 0; offset < size; offset += STREAM_STEP)
		WRITE_ONCE(*(size_t *)(self->mem + offset), offset);

	for (int pass = 0; pass < 4; pass++) {
		loaded = stats(self->fd).huge_faults;
		ASSERT_EQ(0, wrong_marks(self->mem, size));
		loaded = stats(self->fd).huge_faults - loaded;
		EXPECT_LT(loaded, (size - STREAM_BUDGET / 2) / FRAME);
	}

	/* What does fit takes their place. */
	for (int pass = 0; pass < 4; pass++) {
		loaded = stats(self->fd).huge_faults;
		ASSERT_EQ(0, wrong_marks(self->mem, STREAM_BUDGET / 2));
	}
	EXPECT_LT(stats(self->fd).huge_faults - loaded, 4);
}

static void write_zeros(char *mem, size_t size)
{
	for (size_t offset = 0; offset < size; offset += STREAM_STEP)
		WRITE_ONCE(mem[offset], 0);
}

TEST_F_TIMEOUT(store, zeros_are_dropped_behind_a_stream_only_once, TIMEOUT)
{
	const size_t size = STREAM_BUDGET / 2;
	long faults;

	CREATE(.size = size, .budget = STREAM_BUDGET);
	write_zeros(self->mem, size);
	EXPECT_LT(stats(self->fd).resident_bytes, size / 2);

	write_zeros(self->mem, size);
	faults = faults_taken();
	write_zeros(self->mem, size);
	EXPECT_EQ(faults, faults_taken());
}

static void *write_a_frame_of_zeros(void *mem)
{
	write_zeros(mem, FRAME);
	return NULL;
}

TEST_F_TIMEOUT(store, nothing_is_dropped_behind_a_stream_that_threads_share, TIMEOUT)
{
	const size_t size = STREAM_BUDGET / 2;
	pthread_t thread;

	CREATE(.size = size, .budget = STREAM_BUDGET);
	for (char *frame = self->mem; frame < self->mem + size; frame += FRAME) {
		ASSERT_EQ(0, pthread_create(&thread, NULL, write_a_frame_of_zeros, frame));
		pthread_join(thread, NULL);
	}
	EXPECT_EQ(size, stats(self->fd).resident_bytes);
}

/* There is no pool, so an attempt to encode it would fail the fault. */
TEST_F_TIMEOUT(store, data_among_dropped_zeros_stays_resident, TIMEOUT)
{
	const size_t size = STREAM_BUDGET / 2;

	CREATE(.size = size, .budget = STREAM_BUDGET);
	for (size_t index = 0; index < size / FRAME; index++) {
		write_zeros(self->mem + index * FRAME, FRAME);
		WRITE_ONCE(self->mem[index * FRAME + FRAME - 1], index % 8 == 5);
	}
	EXPECT_GT(stats(self->fd).zero_pages, size / PAGE / 2);
	for (size_t index = 0; index < size / FRAME; index++)
		ASSERT_EQ(index % 8 == 5, self->mem[index * FRAME + FRAME - 1]);
}

/* An array of 64-byte elements, of which only the first word is not zero. */
static uint64_t array_word(size_t i)
{
	return i % 8 ? 0 : i + 1;
}

TEST_F_TIMEOUT(store, what_is_written_does_not_leak_into_an_array_decoded_later, TIMEOUT)
{
	const size_t size = 2 * ZEROSIM_MIN_BUDGET, words = size / sizeof(uint64_t);
	uint64_t *array, *other;

	CREATE(.size = 3 * size, .pool_limit = 8 * MiB);
	array = (void *)self->mem;
	for (size_t i = 0; i < 2 * words; i += 8)
		array[i] = array_word(i);

	/* The second third has records, and the last has none. Each is read first. */
	for (other = array + words; other < array + 3 * words; other += words) {
		for (size_t i = 0; i < words; i += PAGE_WORDS)
			ASSERT_EQ(array_word(i), array[i]);
		for (size_t i = 100; i < words; i += PAGE_WORDS) {
			ASSERT_EQ(0, READ_ONCE(other[i]));
			if (i % (FRAME / sizeof(uint64_t)) > 16 * PAGE_WORDS)
				WRITE_ONCE(other[i], 1);
		}
		for (size_t i = 100; i < words; i += PAGE_WORDS)
			ASSERT_EQ(0, array[i]);
	}
}

TEST_F_TIMEOUT(store, frames_age_in_batches_before_the_budget_is_used, TIMEOUT)
{
	const size_t budget = 400 * MiB;
	uint64_t unmaps = 0, most = 0;

	CREATE(.size = GiB, .budget = budget);
	for (size_t offset = 0; offset < GiB; offset += PAGE) {
		WRITE_ONCE(self->mem[offset], 0);
		if (offset % FRAME)
			continue;
		if (offset == budget - budget / 8) {
			EXPECT_GT(unmaps, 0);
			EXPECT_EQ(0, stats(self->fd).evicted_pages);
		}
		most = MAX(most, stats(self->fd).unmaps - unmaps);
		unmaps = stats(self->fd).unmaps;
	}
	EXPECT_LE(most, 2);
	EXPECT_LT(unmaps, (GiB - budget) / FRAME / 3);
}

TEST_F_TIMEOUT(store, the_host_can_take_memory_back, TIMEOUT)
{
	const size_t budget = (read_bytes("/proc/meminfo", "MemAvailable:") - 64 * MiB) & -FRAME;
	const size_t most = budget / 4 * 3;
	char *hog;

	if (budget > 2 * GiB)
		SKIP(return, "too much memory to fill");

	CREATE(.size = budget, .budget = budget, .pool_limit = MiB);
	for (size_t offset = 0; offset < budget; offset += PAGE)
		WRITE_ONCE(self->mem[offset], offset % FRAME ? 0 : 1);

	hog = mmap(NULL, most, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASSERT_EQ(0, mlock(hog, most));
	EXPECT_LT(stats(self->fd).resident_bytes, most);

	munmap(hog, most);
	for (size_t offset = 0; offset < budget; offset += PAGE)
		ASSERT_EQ(!(offset % FRAME), self->mem[offset]);
	EXPECT_GT(stats(self->fd).resident_bytes, most);
}

TEST_F_TIMEOUT(store, scattered_access_takes_small_pages_and_frees_tables, TIMEOUT)
{
	const size_t size = 256 * GiB, touches = 20000;
	uint64_t seed = 1;

	CREATE(.size = size);
	for (size_t i = 0; i < touches; i++)
		WRITE_ONCE(self->mem[next_random(&seed) % size], 0);

	EXPECT_EQ(0, stats(self->fd).huge_faults);
	EXPECT_LT(read_bytes("/proc/self/status", "VmPTE:"), touches * PAGE / 4);
}

TEST_F_TIMEOUT(store, a_sweep_takes_huge_pages_after_small_ones_filled_the_host, TIMEOUT)
{
	const size_t budget = read_bytes("/proc/meminfo", "MemAvailable:") - 64 * MiB;
	const size_t sweep = (budget / FRAME + 1) * FRAME, size = 64 * sweep;
	struct zerosim_stats before;
	uint64_t seed = 1;

	if (budget > 2 * GiB)
		SKIP(return, "too much memory to fill");

	CREATE(.size = size, .budget = budget, .pool_limit = budget / 2);
	for (size_t offset = 0; offset < sweep; offset += PAGE)
		WRITE_ONCE(self->mem[offset], 0);
	for (size_t i = 0; i < budget / PAGE / 2; i++)
		WRITE_ONCE(self->mem[sweep + next_random(&seed) % (size - 2 * sweep)], 1);

	before = stats(self->fd);
	for (size_t offset = size - sweep; offset < size; offset += PAGE)
		WRITE_ONCE(self->mem[offset], 0);
	EXPECT_EQ(sweep / FRAME, stats(self->fd).huge_faults - before.huge_faults);
	EXPECT_LT(stats(self->fd).small_faults - before.small_faults, sweep / FRAME);
}

static void *fill_randomly(void *mem)
{
	for (size_t i = 0; i < 128 * MiB / PAGE; i++)
		fill_page(mem + i * PAGE, i * NR_CONTENTS + RANDOM);
	return NULL;
}

TEST_F_TIMEOUT(store, data_that_does_not_compress_stays_within_the_budget, TIMEOUT)
{
	const size_t budget = 96 * MiB;
	uint64_t peak = 0;
	pthread_t filler;

	CREATE(.size = GiB, .budget = budget, .pool_limit = 64 * MiB, .spill_limit = GiB);
	ASSERT_EQ(0, pthread_create(&filler, NULL, fill_randomly, self->mem));
	while (pthread_tryjoin_np(filler, NULL)) {
		struct zerosim_stats now = stats(self->fd);

		if (peak < now.resident_bytes + now.stored_bytes)
			peak = now.resident_bytes + now.stored_bytes;
		usleep(1000);
	}
	EXPECT_GT(peak, budget / 2);
	EXPECT_LE(peak, budget + 8 * FRAME);
}

#define WRITERS		4
#define STRESS_PAGES	(64 * MiB / PAGE)

struct writer {
	pthread_t thread;
	char *mem;
	uint64_t id, errors;
	uint64_t seeds[STRESS_PAGES / WRITERS];
};

/* Writers own interleaved pages, so that they meet in every frame. */
static bool writer_check(struct writer *w, size_t slot, char **page)
{
	*page = w->mem + (slot * WRITERS + w->id) * PAGE;
	return page_holds(*page, w->seeds[slot]);
}

static void *writer_run(void *arg)
{
	struct writer *w = arg;
	uint64_t state = w->id;
	char *page;

	for (int round = 0; round < 200; round++) {
		size_t start = next_random(&state);
		size_t run = round % 20 ? 1 : 200;

		for (size_t i = 0; i < run; i++) {
			size_t slot = (start + i) % ARRAY_SIZE(w->seeds);

			w->errors += !writer_check(w, slot, &page);
			w->seeds[slot] = next_random(&state);
			fill_page(page, w->seeds[slot]);
		}
	}
	for (size_t slot = 0; slot < ARRAY_SIZE(w->seeds); slot++)
		w->errors += !writer_check(w, slot, &page);
	return NULL;
}

static uint64_t stress(char *mem)
{
	static struct writer writers[WRITERS];
	uint64_t errors = 0;

	for (int i = 0; i < WRITERS; i++) {
		writers[i].mem = mem;
		writers[i].id = i;
		if (pthread_create(&writers[i].thread, NULL, writer_run, &writers[i]))
			abort();
	}
	for (int i = 0; i < WRITERS; i++) {
		pthread_join(writers[i].thread, NULL);
		errors += writers[i].errors;
	}
	return errors;
}

TEST_F_TIMEOUT(store, no_byte_is_lost_in_the_pool_or_the_spill, TIMEOUT)
{
	CREATE(.size = STRESS_PAGES * PAGE, .pool_limit = 2 * MiB, .spill_limit = GiB);
	EXPECT_EQ(0, stress(self->mem));
	EXPECT_GT(stats(self->fd).spilled_bytes_peak, 0);
	EXPECT_GT(stats(self->fd).evicted_pages, STRESS_PAGES);
}

TEST_F_TIMEOUT(store, verbatim_spills_zero_pages_too, TIMEOUT)
{
	CREATE(.size = 64 * MiB, .spill_limit = GiB, .flags = ZEROSIM_VERBATIM);
	memset(self->mem, 0, 64 * MiB);
	EXPECT_GE(stats(self->fd).spilled_bytes, 64 * MiB - ZEROSIM_MIN_BUDGET - FRAME);
	EXPECT_EQ(0, stats(self->fd).zero_pages);
}

/* Through read(), so that running out is EFAULT and not a signal. */
TEST_F_TIMEOUT(store, running_out_fails_the_fault_and_keeps_what_is_mapped, TIMEOUT)
{
	char page[PAGE];
	size_t offset;
	int fds[2];

	CREATE(.size = GiB, .pool_limit = 4 * MiB, .spill_limit = 4 * MiB);
	ASSERT_EQ(0, pipe(fds));
	for (offset = 0; offset < GiB; offset += PAGE) {
		fill_page(page, offset * NR_CONTENTS + RANDOM);
		ASSERT_EQ(PAGE, write(fds[1], page, PAGE));
		if (read(fds[0], self->mem + offset, PAGE) != PAGE)
			break;
	}

	ASSERT_LE(offset, ZEROSIM_MIN_BUDGET + 8 * MiB);
	EXPECT_EQ(EFAULT, errno);
	EXPECT_GT(stats(self->fd).failed_faults, 0);
	EXPECT_LE(stats(self->fd).spilled_bytes_peak, 4 * MiB);
	offset -= PAGE;
	EXPECT_TRUE(page_holds(self->mem + offset, offset * NR_CONTENTS + RANDOM));
}

TEST_F_TIMEOUT(store, a_hole_frees_its_frames_and_no_others, TIMEOUT)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	const size_t size = 64 * MiB, hole = size - 2 * FRAME;

	CREATE(.size = GiB, .pool_limit = 2 * MiB, .spill_limit = GiB);
	for (size_t i = 0; i < size / PAGE; i++)
		fill_page(self->mem + i * PAGE, i * NR_CONTENTS + RANDOM);
	EXPECT_GT(stats(self->fd).spilled_bytes, 8 * FRAME);
	EXPECT_EQ(-1, fallocate(self->window, punch, PAGE, FRAME));
	EXPECT_EQ(-1, fallocate(self->window, punch, GiB, FRAME));

	ASSERT_EQ(0, fallocate(open_window(self->fd, FRAME, hole), punch, 0, hole));
	EXPECT_LE(stats(self->fd).spilled_bytes, FRAME);
	for (size_t i = 0; i < size / PAGE; i++) {
		bool is_kept = i * PAGE < FRAME || i * PAGE >= FRAME + hole;

		ASSERT_TRUE(page_holds(self->mem + i * PAGE,
				       is_kept ? i * NR_CONTENTS + RANDOM : ZEROS));
	}
}

static char image[ZEROSIM_MAX_IMAGE];

TEST_F_TIMEOUT(store, saved_frames_load_into_another_store, TIMEOUT)
{
	const size_t start = 100 * FRAME, pages = 48 * MiB / PAGE;
	struct zerosim_image req = { .addr = (uintptr_t)image };
	size_t frames = 0;
	int source;

	CREATE(.size = GiB, .pool_limit = 2 * MiB, .spill_limit = GiB);
	WRITE_ONCE(self->mem[0], 0);
	for (size_t i = 0; i < pages; i++)
		fill_page(self->mem + start + i * PAGE, i / 3);

	source = self->fd;
	self->fd = open("/dev/zerosim", O_RDWR);
	CREATE(.size = GiB, .pool_limit = 8 * MiB, .spill_limit = GiB);
	for (;; req.frame++, frames++) {
		ASSERT_EQ(0, ioctl(source, ZEROSIM_SAVE_FRAME, &req));
		if (!req.size)
			break;
		ASSERT_EQ(0, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &req));
	}

	EXPECT_EQ(pages * PAGE / FRAME, frames);
	EXPECT_EQ(0, stats(self->fd).resident_bytes);
	for (size_t i = 0; i < pages; i++)
		ASSERT_TRUE(page_holds(self->mem + start + i * PAGE, i / 3));
}

TEST_F_TIMEOUT(store, a_damaged_image_is_refused, TIMEOUT)
{
	struct zerosim_image req = { .addr = (uintptr_t)image }, bad;

	CREATE(.size = GiB, .pool_limit = 8 * MiB);
	for (int i = 0; i < 2 * NR_CONTENTS; i++)
		fill_page(self->mem + i * PAGE, i);
	ASSERT_EQ(0, ioctl(self->fd, ZEROSIM_SAVE_FRAME, &req));
	EXPECT_EQ(-1, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &req));
	EXPECT_EQ(EEXIST, errno);

	req.frame = 1;
	for (bad = req, bad.size = 0; bad.size < req.size + 8; bad.size++)
		if (bad.size != req.size)
			ASSERT_EQ(-1, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &bad));
	for (int page = 0; page < FRAME / PAGE; page++) {
		image[page / 8] ^= 1 << page % 8;
		ASSERT_EQ(-1, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &req));
		image[page / 8] ^= 1 << page % 8;
	}
	EXPECT_EQ(0, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &req));

	req.frame = GiB / FRAME;
	EXPECT_EQ(-1, ioctl(self->fd, ZEROSIM_LOAD_FRAME, &req));
}

TEST_HARNESS_MAIN
