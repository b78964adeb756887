/*
 * The agent's CPU time, by what it was spent on. There is one set of totals, which only the job
 * that is running may use, except for laps_book_loop().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum stage {
	STAGE_DRAIN, /* waking, the kernel's buffers, and the table of processes */
	STAGE_UNWIND,
	STAGE_NAMES, /* reading files, and labels */
	STAGE_ENCODE,
	STAGE_UPLOAD,
	STAGE_ROTATION,
	STAGE_CALIBRATION,
	STAGE_TOTALS,
	STAGES
};

struct laps {
	int64_t ns[STAGES];
	uint64_t counts[STAGES];
};

/* On the loop's thread, before the first job. What went before is start-up. */
void laps_start(void);
/* Books that thread's time since the last call. */
void laps_book_loop(enum stage stage);

/* Ends the stage that is running by the CPU clock, which takes system calls, and begins this one.
 */
void laps_begin(enum stage stage);
/*
 * The same by the wall clock, which is cheap enough for each sample, and returns the stage that was
 * running. The next laps_begin() shares the CPU time among such stages.
 */
enum stage laps_switch(enum stage stage);
void laps_count(enum stage stage, uint64_t n);
/* Since the process began. They add up to its CPU clock, as of the last laps_begin(). */
struct laps laps_totals(void);
