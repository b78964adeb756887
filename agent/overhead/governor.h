/* Keeps the cost under the budget, by the rate and by shedding features. No system calls. */
#pragma once

#include <stdbool.h>

/* What costs the same at any rate. */
enum feature {
	FEATURE_TRACKING,
	FEATURE_COUNTING,
	FEATURE_TOTALS,
	FEATURES
};
extern const char *const feature_names[FEATURES];

/* CPU seconds, over some seconds. */
struct costs {
	double seconds;
	double by_rate;
	double names; /* goes with the rate too, but comes in lumps, whenever a program is new */
	double features[FEATURES];
	double activity[FEATURES]; /* what a feature's cost goes with, even while it is shed */
};

struct governor {
	double budget;   /* in cores; 0: none */
	double set_rate; /* the most */
	double rate;
	double credit; /* CPU seconds of unspent budget, which names may draw on */
	bool shed[FEATURES];
	struct {
		double cost_of_activity;
		double seconds;      /* since it was shed or restored */
		double hold_seconds; /* the least that it stays shed */
	} history[FEATURES];
};

/* per_window is the CPU seconds that each window a second is expected to cost, on all CPUs. */
struct governor governor_new(double budget, double set_rate, double per_window);
/* Whether a batch is so far over the budget that its interval should end now. */
bool governor_is_alarmed(const struct governor *g, const struct costs *c, double interval_seconds);
/* Sets the rate and the features for the time after c. */
void governor_judge(struct governor *g, const struct costs *c);
double costs_total(const struct costs *c);
