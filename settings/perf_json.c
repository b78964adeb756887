#include "settings/perf_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/fields.h"
#include "base/infile.h"
#include "base/text.h"
#include "metrics/cpuid.h"
#include "metrics/events.h"
#include "metrics/metric.h"

#define MAX_FILE_BYTES (16 << 20)
#define MAX_METRICS 2000
#define MAX_EVENTS 20000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
	const char *kind, *hint; /* for messages */
	size_t limit;
	int (*add)(struct reader *r, const char *path, const json_t *entry, struct error *err);
	GPtrArray *out;
	guint first; /* of out, that this reader added */
};

/* Keys are in any case: an ignored "Umask" would count another event without a word. NULL if it is
 * missing or empty. */
static const char *field(const json_t *entry, const char *key)
{
	const char *text = json_string_value(member_in_any_case(entry, key));

	return text && *text ? text : NULL;
}

static bool is_entry(const json_t *json)
{
	return field(json, "MetricName") || field(json, "MetricExpr") || field(json, "EventName") ||
	       field(json, "ArchStdEvent");
}

static void check_unique(const struct reader *r, struct metric *m)
{
	for (guint i = r->first; !m->mistake && i < r->out->len; i++) {
		const struct metric *other = r->out->pdata[i];

		if (strcmp(other->name, m->name) == 0 && g_strcmp0(other->pmu, m->pmu) == 0 &&
		    strcmp(other->origin, m->origin) == 0 && g_strcmp0(other->text, m->text) != 0)
			metric_spoil(m, "it is defined twice, with different formulas; keep one");
	}
}

static int add_metric(struct reader *r, const char *path, const json_t *entry, struct error *err)
{
	const json_t *scale = member_in_any_case(entry, "ScaleUnit");
	g_autofree char *number = json_is_number(scale) ? json_dumps(scale, JSON_ENCODE_ANY) : NULL;
	struct metric_source source = {
		.name = field(entry, "MetricName"),
		.formula = field(entry, "MetricExpr"),
		.about = field(entry, "BriefDescription"),
		.groups = field(entry, "MetricGroup"),
		.pmu = field(entry, "Unit"),
		.scale_unit = number ? number : field(entry, "ScaleUnit"),
		.origin = path,
	};

	if (!source.name && !source.formula)
		return is_entry(entry)
			       ? 0
			       : error_set(err, -EINVAL, "it has no MetricName and MetricExpr");
	if (!source.name)
		source.name = field(entry, "ArchStdEvent");
	if (!source.name)
		return error_set(err, -EINVAL, "it has a MetricExpr but no MetricName");

	struct metric *m = metric_new(&source);
	if (!source.formula)
		metric_spoil(m, "it has no formula; give it one as the string MetricExpr");
	check_unique(r, m);
	g_ptr_array_add(r->out, m);
	return 0;
}

/* Where Intel lists several, as in "0x2A,0x2B", any will do. What is left out is 0. */
static int field_number(const json_t *entry, const char *key, uint64_t *out, struct error *err)
{
	const json_t *value = member_in_any_case(entry, key);
	g_autofree char *text = json_is_string(value) ? g_strdup(json_string_value(value))
						      : json_dumps(value, JSON_ENCODE_ANY);

	*out = json_is_true(value);
	if (!text || !*text || json_is_null(value) || json_is_boolean(value))
		return 0;
	text[strcspn(text, ",")] = 0;
	if (!event_number_parse(g_strstrip(text), out))
		return error_set(err, -EINVAL, "its %s is not a number like \"0x3c\"", key);
	return 0;
}

static const char *msr_term(uint64_t index)
{
	switch (index) {
	case 0x1a6:
	case 0x1a7:
		return "offcore_rsp";
	case 0x3f6:
		return "ldlat";
	case 0x3f7:
		return "frontend";
	default:
		return "unknown_msr"; /* which no PMU takes, so that the event is refused */
	}
}

/*
 * Intel lists its fixed counters with no event code, and with masks that the kernel does not take.
 * Only the name tells them from AMD's event 0.
 */
static const char *fixed_counter(const char *name)
{
	static const char *const fixed[][2] = {
		{ "INST_RETIRED.ANY", "event=0xc0,umask=0" },
		{ "CPU_CLK_UNHALTED.THREAD", "event=0x3c,umask=0" },
		{ "CPU_CLK_UNHALTED.THREAD_ANY", "event=0x3c,umask=0" },
		{ "CPU_CLK_UNHALTED.CORE", "event=0x3c,umask=0" },
		{ "CPU_CLK_UNHALTED.REF", "umask=3" },
		{ "TOPDOWN_BAD_SPECULATION.ALL", "event=0x73,umask=0" },
		{ "TOPDOWN_FE_BOUND.ALL", "event=0x9c,umask=1" },
		{ "TOPDOWN_RETIRING.ALL", "event=0xc2,umask=2" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
		if (g_ascii_strcasecmp(fixed[i][0], name) == 0)
			return fixed[i][1];
	return NULL;
}

static void put_term(GString *terms, const char *name, uint64_t value)
{
	if (value)
		g_string_append_printf(terms, ",%s=0x%" PRIx64, name, value);
}

static int event_terms(const json_t *entry, const char *name, GString *terms, struct error *err)
{
	static const char *const plain[][2] = {
		{ "CounterMask", "cmask" }, { "Invert", "inv" }, { "EdgeDetect", "edge" },
		{ "AnyThread", "any" },     { "Equal", "eq" },
	};
	uint64_t config, code, mask, high_mask, msr, value;

	if (field_number(entry, "ConfigCode", &config, err) < 0 ||
	    field_number(entry, "EventCode", &code, err) < 0 ||
	    field_number(entry, "UMask", &mask, err) < 0 ||
	    field_number(entry, "UMaskExt", &high_mask, err) < 0 ||
	    field_number(entry, "MSRIndex", &msr, err) < 0 ||
	    field_number(entry, "MSRValue", &value, err) < 0)
		return -EINVAL;
	g_string_printf(terms, "config=0x%" PRIx64, config);
	put_term(terms, "event", code);
	put_term(terms, "umask", mask | high_mask << 8);
	put_term(terms, msr_term(msr), msr ? value : 0);
	for (size_t i = 0; i < G_N_ELEMENTS(plain); i++) {
		if (field_number(entry, plain[i][0], &value, err) < 0)
			return -EINVAL;
		put_term(terms, plain[i][1], value);
	}
	if (!code && fixed_counter(name))
		g_string_append_printf(terms, ",%s", fixed_counter(name));
	return 0;
}

static int add_event(struct reader *r, const char *path, const json_t *entry, struct error *err)
{
	const char *name = field(entry, "EventName"), *unit = field(entry, "Unit");
	g_autoptr(GString) terms = g_string_new(NULL);

	if (!name)
		return is_entry(entry) ? 0 : error_set(err, -EINVAL, "it has no EventName");

	bool has_code = member_in_any_case(entry, "EventCode") ||
			member_in_any_case(entry, "UMask") ||
			member_in_any_case(entry, "ConfigCode") || fixed_counter(name);

	/* Arm's lists only point at the architecture's events, which the kernel names itself. */
	if (!has_code && field(entry, "ArchStdEvent"))
		return 0;
	if (!has_code && pmu_is_a_cores(unit))
		return error_set(err, -EINVAL, "%.80s has no EventCode", name);
	if (event_terms(entry, name, terms, err) < 0)
		return error_wrap(err, -EINVAL, "%.80s", name);
	g_ptr_array_add(r->out, listed_event_new(name, unit, terms->str));
	return 0;
}

int perf_json_load(const char *path, size_t flags, json_t **out, struct error *err)
{
	g_autofree char *text = NULL;
	json_error_t why;
	size_t len;

	if (infile_read(path, MAX_FILE_BYTES, &text, &len, err) < 0)
		return -EINVAL;

	size_t skip = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	*out = json_loadb(text + skip, len - skip, flags, &why);
	if (*out)
		return 0;
	if (len == 0)
		return error_set(err, -EINVAL, "%s is empty", path);
	if (!g_utf8_validate_len(text, len, NULL))
		return error_set(err, -EINVAL, "%s is not UTF-8; save the file as UTF-8 text",
				 path);
	return error_set(
		err, -EINVAL,
		"%s, line %d, column %d: %s; JSON takes no comments or trailing commas, and "
		"doubles each backslash",
		path, why.line, why.column, why.text);
}

static int read_file(struct reader *r, const char *path, struct error *err)
{
	json_auto_t *root = NULL;
	int rc = perf_json_load(path, 0, &root, err);
	json_t *entry;
	size_t i;

	if (rc < 0)
		return rc;

	/* Intel wraps its lists of events, and people leave the brackets off a single entry. */
	json_auto_t *single = is_entry(root) ? json_pack("[O]", root) : NULL;
	json_t *list = json_is_array(root) ? root
		       : single            ? single
					   : member_in_any_case(root, "Events");
	bool relevant = false;

	/* perf's folders hold lists of other things too, such as how many counters there are. */
	json_array_foreach(list, i, entry)
		relevant |= is_entry(entry);
	if (!relevant)
		return 0;
	json_array_foreach(list, i, entry) {
		if (r->add(r, path, entry, err) < 0)
			return error_wrap(err, -EINVAL, "%s, entry %zu", path, i + 1);
		if (r->out->len > r->limit)
			return error_set(err, -EINVAL, "%s passes the limit of %zu %s", path,
					 r->limit, r->kind);
	}
	return 0;
}

static int read_path(struct reader *r, const char *path, struct error *err)
{
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
	int rc = 0;

	if (!folder)
		g_ptr_array_add(files, g_strdup(path));
	for (const char *name; folder && (name = g_dir_read_name(folder));)
		if (*name != '.' && g_str_has_suffix(name, ".json"))
			g_ptr_array_add(files, g_build_filename(path, name, NULL));
	g_ptr_array_sort(files, text_order);
	for (guint i = 0; rc == 0 && i < files->len; i++)
		rc = read_file(r, files->pdata[i], err);
	if (rc == 0 && r->out->len == r->first)
		return error_set(err, -EINVAL, "%s has no %s; expected perf's JSON, like %s", path,
				 r->kind, r->hint);
	return rc;
}

int perf_json_metrics(const char *path, GPtrArray *metrics, struct error *err)
{
	const char *hint = "[{\"MetricName\": \"cpi\", \"MetricExpr\": \"cycles / instructions\"}]";

	return read_path(
		&(struct reader){ "metrics", hint, MAX_METRICS, add_metric, metrics, metrics->len },
		path, err);
}

int perf_json_events(const char *path, GPtrArray *events, struct error *err)
{
	const char *hint =
		"[{\"EventName\": \"L2.MISS\", \"EventCode\": \"0x24\", \"UMask\": \"0x3f\"}]";

	return read_path(
		&(struct reader){ "events", hint, MAX_EVENTS, add_event, events, events->len },
		path, err);
}
