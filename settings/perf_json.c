#include "settings/perf_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/infile.h"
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

/* NULL if it is missing or empty. */
static const char *field(const json_t *entry, const char *key)
{
	const char *text = json_string_value(json_object_get(entry, key));

	return text && *text ? text : NULL;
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
	const json_t *scale = json_object_get(entry, "ScaleUnit");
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
		return field(entry, "EventName") || field(entry, "ArchStdEvent")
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

/* Where Intel lists several, as in "0x2A,0x2B", any will do. */
static int number_at(const json_t *entry, const char *key, uint64_t *out, struct error *err)
{
	const json_t *value = json_object_get(entry, key);
	const char *text = field(entry, key);
	char *end = "";

	*out = (uint64_t)json_integer_value(value);
	if (text)
		*out = g_ascii_strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
	end += strspn(end, " ");
	if (end == text || (*end && *end != ',') || json_is_real(value))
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

static int event_terms(const json_t *entry, GString *terms, struct error *err)
{
	static const char *const fields[][2] = {
		{ "EventCode", "event" }, { "ConfigCode", "config" }, { "UMask", "umask" },
		{ "UMaskExt", "umask2" }, { "CounterMask", "cmask" }, { "Invert", "inv" },
		{ "EdgeDetect", "edge" }, { "AnyThread", "any" },     { "Equal", "eq" },
	};
	uint64_t value, index;

	g_string_assign(terms, "config=0");
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		if (number_at(entry, fields[i][0], &value, err) < 0)
			return -EINVAL;
		if (value)
			g_string_append_printf(terms, ",%s=0x%" PRIx64, fields[i][1], value);
	}
	if (number_at(entry, "MSRIndex", &index, err) < 0 ||
	    number_at(entry, "MSRValue", &value, err) < 0)
		return -EINVAL;
	if (index)
		g_string_append_printf(terms, ",%s=0x%" PRIx64, msr_term(index), value);
	/* Intel lists its first two fixed counters under numbers that the kernel does not take. */
	if (g_str_has_prefix(terms->str, "config=0,umask=0x1") && strchr(",", terms->str[18]))
		g_string_replace(terms, "umask=0x1", "event=0xc0", 1);
	if (g_str_has_prefix(terms->str, "config=0,umask=0x2") && strchr(",", terms->str[18]))
		g_string_replace(terms, "umask=0x2", "event=0x3c", 1);
	return 0;
}

static int add_event(struct reader *r, const char *path, const json_t *entry, struct error *err)
{
	const char *name = field(entry, "EventName");
	g_autoptr(GString) terms = g_string_new(NULL);

	/* Arm's lists only point at the architecture's events, which the kernel names itself. */
	if (!name)
		return field(entry, "MetricExpr") || field(entry, "ArchStdEvent")
			       ? 0
			       : error_set(err, -EINVAL, "it has no EventName");
	if (!json_object_get(entry, "EventCode") && !json_object_get(entry, "UMask") &&
	    !json_object_get(entry, "ConfigCode") && !field(entry, "Unit"))
		return field(entry, "ArchStdEvent")
			       ? 0
			       : error_set(err, -EINVAL, "%.80s has no EventCode", name);
	if (event_terms(entry, terms, err) < 0)
		return error_wrap(err, -EINVAL, "%.80s", name);
	g_ptr_array_add(r->out, listed_event_new(name, field(entry, "Unit"), terms->str));
	return 0;
}

static int load(const char *path, json_t **out, struct error *err)
{
	g_autofree char *text = NULL;
	json_error_t why;
	size_t len;

	if (infile_read(path, MAX_FILE_BYTES, &text, &len, err) < 0)
		return -EINVAL;

	size_t skip = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	*out = json_loadb(text + skip, len - skip, 0, &why);
	if (*out)
		return 0;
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
	int rc = load(path, &root, err);
	json_t *entry;
	size_t i;

	if (rc < 0)
		return rc;

	/* Intel wraps its lists of events, and people leave the brackets off a single entry. */
	bool is_entry = field(root, "MetricName") || field(root, "EventName");
	json_auto_t *single = is_entry ? json_pack("[O]", root) : NULL;
	json_t *list = json_is_array(root) ? root
		       : is_entry          ? single
					   : json_object_get(root, "Events");

	json_array_foreach(list, i, entry) {
		if (r->add(r, path, entry, err) < 0)
			return error_wrap(err, -EINVAL, "%s, entry %zu", path, i + 1);
		if (r->out->len > r->limit)
			return error_set(err, -EINVAL, "%s passes the limit of %zu %s", path,
					 r->limit, r->kind);
	}
	return 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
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
	g_ptr_array_sort(files, by_name);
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
