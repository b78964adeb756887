#include "collector/rollout/upgrades.h"

#include <math.h>

#include "base/clock.h"
#include "base/fields.h"

#define REMEMBERED_NS DAY
#define LEAST_BATCHES 12
#define COSTLIER 1.25
#define MOST_PAIRS 32

struct release_pair {
	const char *version, *previous;
	double hosts, compared, costlier;
	struct vitals before, after; /* as for one second of each host */
};

/*
 * Some of the cost is fixed and some goes with samples, so under another load the true ratio lies
 * between these two. The lesser never blames a release for a change of load.
 */
static double cost_ratio(const struct vitals *before, const struct vitals *after)
{
	double by_time = vitals_percent(after) / vitals_percent(before) * vitals_allowed(before) /
			 vitals_allowed(after);
	double by_sample = after->overhead / after->samples / (before->overhead / before->samples);

	return fmin(by_time, by_sample);
}

static void add_second(struct vitals *sum, const struct vitals *v)
{
	struct vitals second = *v;

	vitals_add(&second, 1 / v->seconds, sum);
	*sum = second;
}

static void add_host(struct release_pair *p, const struct upgrade *u)
{
	p->hosts++;
	if (u->before.batches < LEAST_BATCHES || u->after.batches < LEAST_BATCHES ||
	    u->before.overhead <= 0 || u->before.paused + u->after.paused > 0)
		return;
	p->compared++;
	p->costlier += cost_ratio(&u->before, &u->after) > 1;
	add_second(&p->before, &u->before);
	add_second(&p->after, &u->after);
}

static json_t *describe_pair(const struct release_pair *p)
{
	double ratio = cost_ratio(&p->before, &p->after);

	return json_pack(
		"{ss ss sI sI so so so sb ss*}", "version", p->version, "previous", p->previous,
		"hosts", (json_int_t)p->hosts, "compared", (json_int_t)p->compared,
		"overhead_percent", json_figure(vitals_percent(&p->after)), "previous_percent",
		json_figure(vitals_percent(&p->before)), "cost_ratio", json_figure(ratio),
		"costlier", ratio > COSTLIER && p->costlier > p->compared / 2, "reason",
		p->compared > 0
			? NULL
			: "no host has sent enough batches with both and the same settings");
}

json_t *upgrades_describe(const struct members *members, int64_t now_ns)
{
	struct release_pair pairs[MOST_PAIRS];
	json_t *list = json_array();
	size_t n = 0;

	MEMBERS_EACH(m, members)
	{
		const struct upgrade *u = &m->upgrade;
		size_t i = 0;

		if (!u->previous || now_ns - u->at_ns > REMEMBERED_NS)
			continue;
		while (i < n && (strcmp(pairs[i].version, m->agent_version) != 0 ||
				 strcmp(pairs[i].previous, u->previous) != 0))
			i++;
		if (i == n && n < MOST_PAIRS)
			pairs[n++] = (struct release_pair){ m->agent_version, u->previous };
		if (i < n)
			add_host(&pairs[i], u);
	}
	for (size_t i = 0; i < n; i++)
		json_array_append_new(list, describe_pair(&pairs[i]));
	return list;
}
