#include "agent/overhead/governor.h"

#include <math.h>

#include "settings/settings.h"

/* Shares of the budget. Aiming well inside the band keeps the rate from hunting. */
#define FALL_ABOVE 0.9
#define AIM 0.75
#define RISE_BELOW 0.55
#define FEATURES_AT_MOST 0.5
#define RESTORE_BELOW 0.3

#define MOST_RISE 2
#define CREDIT_SECONDS 30
/* A feature's cost may have gone for a reason that its activity does not show. */
#define RETRY_SECONDS 600
/* Or it may have stayed, as with mappings that come without forks. */
#define RELAPSE_SECONDS 30

const char *const feature_names[] = { "tracking", "counting", "totals" };

static double allowed(const struct governor *g, double rate)
{
	double tidy = rate < 10 ? floor(10 * rate) / 10 : floor(rate);

	return rate >= g->set_rate ? g->set_rate : fmax(SETTINGS_MIN_RATE, tidy);
}

struct governor governor_new(double budget, double set_rate, double per_window)
{
	struct governor g = { budget, set_rate, set_rate, budget * CREDIT_SECONDS };

	if (budget > 0 && set_rate * per_window > FALL_ABOVE * budget)
		g.rate = allowed(&g, AIM * budget / per_window);
	return g;
}

static double features_total(const double *features)
{
	double sum = 0;

	for (enum feature f = 0; f < FEATURES; f++)
		sum += features[f];
	return sum;
}

double costs_total(const struct costs *c)
{
	return c->by_rate + c->names + features_total(c->features);
}

bool governor_is_alarmed(const struct governor *g, const struct costs *c, double interval_seconds)
{
	return g->budget > 0 && c->seconds >= 1 &&
	       costs_total(c) - fmin(c->names, g->credit) >
		       g->budget * fmax(2 * c->seconds, interval_seconds / 4);
}

/* features has each one's cost, in shares of the budget. */
static void shed_costliest(struct governor *g, const struct costs *c, double *features)
{
	while (features_total(features) > FEATURES_AT_MOST) {
		enum feature worst = 0;

		for (enum feature f = 0; f < FEATURES; f++)
			worst = features[f] > features[worst] ? f : worst;
		/* Windows still count faults, but nothing gives a short process its names back. */
		if (features_total(features) - features[FEATURE_COUNTING] <= FEATURES_AT_MOST)
			worst = FEATURE_COUNTING;

		bool relapsed = g->history[worst].cost_of_activity > 0 &&
				g->history[worst].seconds < RELAPSE_SECONDS;

		g->shed[worst] = true;
		g->history[worst].hold_seconds = relapsed
							 ? CLAMP(2 * g->history[worst].hold_seconds,
								 RELAPSE_SECONDS, RETRY_SECONDS)
							 : 0;
		g->history[worst].cost_of_activity =
			c->features[worst] / fmax(c->activity[worst], 1);
		g->history[worst].seconds = features[worst] = 0;
	}
}

static void restore_affordable(struct governor *g, const struct costs *c, double *features)
{
	for (enum feature f = 0; f < FEATURES; f++) {
		double expected =
			g->history[f].cost_of_activity * c->activity[f] / (g->budget * c->seconds);
		bool fits = features_total(features) + expected < RESTORE_BELOW;

		g->history[f].seconds += c->seconds;
		if (!g->shed[f] ||
		    g->history[f].seconds < (fits ? g->history[f].hold_seconds : RETRY_SECONDS))
			continue;
		g->shed[f] = false;
		g->history[f].seconds = 0;
		features[f] = fits ? expected : 0;
	}
}

void governor_judge(struct governor *g, const struct costs *c)
{
	double allowance = g->budget * c->seconds, features[FEATURES];

	if (g->budget == 0)
		return;

	double over = costs_total(c) - AIM * allowance;
	double forgiven = fmin(fmax(over, 0), fmin(c->names, g->credit));
	double by_rate = (c->by_rate + c->names - forgiven) / allowance;

	g->credit = fmin(g->credit - forgiven + fmax(-over, 0), g->budget * CREDIT_SECONDS);
	for (enum feature f = 0; f < FEATURES; f++)
		features[f] = g->shed[f] ? 0 : c->features[f] / allowance;
	restore_affordable(g, c, features);
	if (by_rate + features_total(features) > FALL_ABOVE)
		shed_costliest(g, c, features);

	double fixed = features_total(features), used = by_rate + fixed;
	if (used > FALL_ABOVE)
		g->rate = allowed(g, g->rate * (AIM - fixed) / by_rate);
	else if (used < RISE_BELOW)
		g->rate = fmax(g->rate,
			       allowed(g, g->rate * fmin((AIM - fixed) / by_rate, MOST_RISE)));
}
