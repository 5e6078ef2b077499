/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _MM_STUDY_H
#define _MM_STUDY_H

#include <linux/migrate_mode.h>
#include <linux/types.h>

#ifdef CONFIG_MM_STUDY

u64 mm_study_reclaim_begin(void);
void mm_study_reclaim_end(u64 begin);

unsigned long mm_study_direct_reclaim_goal(unsigned long pages);

unsigned int mm_study_meminit_threads(unsigned int usual);
void mm_study_meminit_begin(void);
void mm_study_meminit_end(void);
void mm_study_meminit_chunk(void);
u64 mm_study_meminit_clock(void);
void mm_study_meminit_block(unsigned long pages, u64 begin, u64 initialised);

bool mm_study_eager_paging(void);

bool mm_study_compaction_fails(void);
int mm_study_move_error(enum migrate_reason reason);

#else /* CONFIG_MM_STUDY */

static inline u64 mm_study_reclaim_begin(void) { return 0; }
static inline void mm_study_reclaim_end(u64 begin) { }

static inline unsigned long mm_study_direct_reclaim_goal(unsigned long pages)
{
	return pages;
}

static inline unsigned int mm_study_meminit_threads(unsigned int usual)
{
	return usual;
}

static inline void mm_study_meminit_begin(void) { }
static inline void mm_study_meminit_end(void) { }
static inline void mm_study_meminit_chunk(void) { }
static inline u64 mm_study_meminit_clock(void) { return 0; }
static inline void mm_study_meminit_block(unsigned long pages, u64 begin,
					  u64 initialised) { }

static inline bool mm_study_eager_paging(void) { return false; }

static inline bool mm_study_compaction_fails(void) { return false; }
static inline int mm_study_move_error(enum migrate_reason reason) { return 0; }

#endif /* CONFIG_MM_STUDY */
#endif /* _MM_STUDY_H */
