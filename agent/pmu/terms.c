#include "agent/pmu/terms.h"

#include <string.h>

#include "base/infile.h"
#include "base/text.h"
#include "metrics/events.h"

static const char *const config_names[EVENT_CONFIGS] = { "config", "config1", "config2" };

void pmu_list(const char *folder, const char *part, GPtrArray *names)
{
	g_autofree char *path = g_build_filename(folder, part, NULL);
	g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

	for (const char *name; dir && (name = g_dir_read_name(dir));)
		if (!g_str_has_suffix(name, ".scale") && !g_str_has_suffix(name, ".unit"))
			g_ptr_array_add(names, g_strdup(name));
}

/* format is like config:0-7,32-35. The value's low bits go into the first range. */
static int place(const char *format, const char *name, uint64_t value, struct event *e,
		 struct error *err)
{
	g_auto(GStrv) parts = g_strsplit_set(format, ":,", -1);
	size_t word = 0;

	while (word < EVENT_CONFIGS && g_strcmp0(parts[0], config_names[word]) != 0)
		word++;
	if (word == EVENT_CONFIGS)
		return error_set(err, -EINVAL, "the term %s needs %s, which is not supported", name,
				 format);
	for (char **range = parts + 1; *range; range++) {
		char *end;
		uint64_t first = g_ascii_strtoull(*range, &end, 10);
		uint64_t last = *end == '-' ? g_ascii_strtoull(end + 1, NULL, 10) : first;

		for (uint64_t bit = first; bit <= last && bit < 64; bit++, value >>= 1)
			e->config[word] =
				(e->config[word] & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
	}
	return value ? error_set(err, -EINVAL, "the value is too large for %s (%s)", name, format)
		     : 0;
}

static char *format_of(const char *folder, const char *name)
{
	for (size_t word = 0; word < EVENT_CONFIGS; word++)
		if (strcmp(name, config_names[word]) == 0)
			return g_strconcat(name, ":0-63", NULL);
	return strchr(name, '/') ? NULL : infile_value("%s/format/%s", folder, name);
}

int term_apply(const char *folder, const char *term, struct event *e, struct error *err)
{
	g_auto(GStrv) pair = g_strsplit(term, "=", 2);
	const char *name = g_strstrip(pair[0]);
	uint64_t value = 1;

	if (!pair[1] && raw_event_parse(name, &e->config[0]))
		return 0;
	/* perf's lists suggest a sampling period, which means nothing to a count. */
	if (strcmp(name, "period") == 0)
		return 0;

	g_autofree char *format = format_of(folder, name);
	if (!format) {
		g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);

		g_ptr_array_add(known, g_strdup("config"));
		pmu_list(folder, "format", known);
		g_ptr_array_add(known, NULL);

		g_autofree char *hint = text_suggest(name, (const char **)known->pdata);
		return error_set(err, -ENOENT, "this CPU's events have no term '%s'; %s", name,
				 hint);
	}
	if (pair[1] && !event_number_parse(g_strstrip(pair[1]), &value))
		return error_set(err, -EINVAL, "cannot read '%s'; write it like %s=0x3c", term,
				 name);
	return place(format, name, value, e, err);
}

int terms_apply(const char *folder, const char *terms, struct event *e, struct error *err)
{
	g_auto(GStrv) list = text_list(terms);
	int rc = 0;

	for (char **term = list; rc == 0 && *term; term++)
		rc = term_apply(folder, *term, e, err);
	return rc;
}

int alias_apply(const char *folder, const char *name, struct event *e, struct error *err)
{
	g_autofree char *file = g_strdelimit(g_ascii_strdown(name, -1), "/", '_');
	g_autofree char *terms = infile_value("%s/events/%s", folder, file);
	g_autofree char *scale = infile_value("%s/events/%s.scale", folder, file);

	if (!terms)
		return error_set(err, -ENOENT, "the kernel knows no event '%s'", name);
	e->scale = scale ? g_ascii_strtod(scale, NULL) : 1;
	return terms_apply(folder, terms, e, err);
}

bool raw_event_parse(const char *name, uint64_t *config)
{
	return *name == 'r' &&
	       g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1), 16, 0,
					  UINT64_MAX, config, NULL);
}
