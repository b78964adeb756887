#include "metrics/metric.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

const struct builtin_metric builtin_metrics[] = {
	{ "ipc", "instructions / cycles", "Instructions per cycle", true },
	{ "cache_mpki", "1000 * cache-misses / instructions",
	  "Last-level cache misses per 1,000 instructions", true },
	{ "branch_mpki", "1000 * branch-misses / instructions",
	  "Mispredicted branches per 1,000 instructions", true },
	{ "l1d_mpki", "1000 * L1-dcache-load-misses / instructions",
	  "Level 1 data cache load misses per 1,000 instructions" },
	{ "dtlb_mpki", "1000 * dTLB-load-misses / instructions",
	  "Data TLB load misses per 1,000 instructions" },
	{ "frontend_stall", "stalled-cycles-frontend / cycles",
	  "The share of cycles spent waiting for instructions" },
	{ "backend_stall", "stalled-cycles-backend / cycles",
	  "The share of cycles spent waiting for data or execution units" },
	{ "faults_per_ms", "page-faults / duration_time / 1000",
	  "Page faults per millisecond of CPU time", true },
	{ 0 },
};

static int metric_check_name(const char *name, struct error *err)
{
	/* perf's own files have names with a percent sign, a space and a semicolon. */
	size_t len = strspn(name, WORD_CHARACTERS ".-%; ");

	if (len == 0 || len > METRIC_MAX_NAME || name[len] || strchr("- ", *name) ||
	    name[len - 1] == ' ')
		return error_set(err, -EINVAL,
				 "a metric's name must be 1 to %d letters, digits and _ . - %%",
				 METRIC_MAX_NAME);
	return 0;
}

static int read_scale(struct metric *m, const char *scale_unit, struct error *err)
{
	char *unit;

	m->scale = g_ascii_strtod(scale_unit, &unit);
	if (unit == scale_unit)
		m->scale = 1;
	if (!isnormal(m->scale) || *unit == ',')
		return error_set(err, -EINVAL,
				 "cannot read the ScaleUnit '%.60s'; write it like 100%% or 0.5ns",
				 scale_unit);
	m->unit = g_strstrip(g_strdup(unit));
	return 0;
}

struct metric *metric_new(const struct metric_source *s)
{
	struct metric *m = g_rc_box_new(struct metric);
	struct error err;

	*m = (struct metric){
		.name = g_strdup(s->name),
		.text = g_strdup(s->formula),
		.about = g_strdup(s->about),
		.pmu = g_strdup(s->pmu),
		.origin = g_strdup(s->origin),
		.groups = g_strsplit(s->groups ? s->groups : "", ";", -1),
	};
	for (char **group = m->groups; *group; group++)
		g_strstrip(*group);
	if (metric_check_name(s->name, &err) < 0 ||
	    read_scale(m, s->scale_unit ? s->scale_unit : "", &err) < 0 ||
	    (s->formula && formula_parse(s->formula, &m->formula, &err) < 0))
		metric_spoil(m, err.text);
	return m;
}

char *metric_blame(const struct metric *m, const char *text)
{
	g_autofree char *name = text_printable(m->name);
	g_autofree char *shown = text_fit(name, METRIC_MAX_NAME);

	return g_strdup_printf("%s%smetric %s: %s", m->origin ? m->origin : "",
			       m->origin ? ": " : "", shown, text);
}

void metric_spoil(struct metric *m, const char *text)
{
	formula_free(g_steal_pointer(&m->formula));
	g_free(m->mistake);
	m->mistake = metric_blame(m, text);
}

static void metric_clear(void *metric)
{
	struct metric *m = metric;
	char *texts[] = { m->name, m->text,   m->about,   m->pmu,
			  m->unit, m->origin, m->mistake, m->lack };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_free(texts[i]);
	g_strfreev(m->groups);
	formula_free(m->formula);
}

struct metric *metric_share(struct metric *m)
{
	return g_rc_box_acquire(m);
}

void metric_free(struct metric *m)
{
	g_rc_box_release_full(m, metric_clear);
}

char *metric_rate_name(const char *event)
{
	const char *joint = g_str_has_suffix(event, "/") ? "" : "_";

	return g_strcanon(g_strconcat(event, joint, "per_ms", NULL), WORD_CHARACTERS, '_');
}

struct formula *metric_rate_formula(const char *event)
{
	struct formula *f = formula_new();
	uint32_t count = formula_add_name(f, OP_NAME, event);
	uint32_t seconds = formula_add_name(f, OP_NAME, FORMULA_DURATION);
	uint32_t rate = formula_add(f, (struct term){ OP_DIVIDE, { count, seconds } });
	uint32_t thousand = formula_add(f, (struct term){ .op = OP_NUMBER, .number = 1000 });

	formula_add(f, (struct term){ OP_DIVIDE, { rate, thousand } });
	return f;
}
