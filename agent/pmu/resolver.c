#include "agent/pmu/resolver.h"

#include <linux/perf_event.h>
#include <string.h>

#include "agent/pmu/pfm.h"
#include "agent/pmu/terms.h"
#include "base/text.h"
#include "metrics/cpuid.h"
#include "metrics/events.h"
#include "metrics/formula.h"

#define ARM_COMMON_EVENTS 0x40
#define INTEL_INSTRUCTIONS 0x100
#define INTEL_REF_CYCLES 0x300
#define MODIFIERS "ukpPRr"

/* The answer for one spelling. */
struct entry {
	struct event event;
	int rc;
	char *why;
};

struct resolver {
	const struct core_type *type;
	const GPtrArray *listed;
	GHashTable *entries; /* by their spelling */
	GHashTable *alike; /* those that are right, in lower case: one counter serves every case */
	GHashTable *by_name; /* the events, by their own names */
};

static void free_entry(void *entry)
{
	g_free(((struct entry *)entry)->event.name);
	g_free(((struct entry *)entry)->why);
	g_free(entry);
}

struct resolver *resolver_new(const struct core_type *type, const GPtrArray *listed)
{
	struct resolver *r = g_new(struct resolver, 1);

	*r = (struct resolver){ type, listed,
				g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry),
				g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				g_hash_table_new(g_str_hash, g_str_equal) };
	return r;
}

static int not_a_cores(const char *name, struct error *err)
{
	return error_set(err, -EXDEV,
			 "%s is an uncore or system-wide event, so it cannot belong to a function",
			 name);
}

static int unknown(const struct resolver *r, const char *name, struct error *err)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);

	for (const struct generic_event *g = generic_events; g->name; g++)
		g_ptr_array_add(known, g_strdup(g->name));
	for (guint i = 0; i < r->listed->len; i++)
		g_ptr_array_add(known,
				g_strdup(((struct listed_event *)r->listed->pdata[i])->name));
	if (r->type->folder)
		pmu_list(r->type->folder, "events", known);
	pfm_list(known);
	g_ptr_array_add(known, NULL);

	g_autofree char *hint = text_suggest(name, (const char **)known->pdata);
	const char *note = !r->type->folder      ? " (there are " NO_PMU ", so it knows few)"
			   : strpbrk(name, "._") ? " (--events-file adds a CPU's own list)"
						 : "";

	return error_set(err, -ENOENT, "unknown event '%s'; %s%s", name, hint, note);
}

/* The one for this kind of core, or failing that any. */
static const struct listed_event *find_listed(const struct resolver *r, const char *name)
{
	const struct listed_event *other = NULL;

	for (guint i = r->listed->len; i-- > 0;) {
		const struct listed_event *e = r->listed->pdata[i];

		if (g_ascii_strcasecmp(e->name, name) != 0)
			continue;
		if (pmu_matches(e->pmu, r->type->pmu))
			return e;
		other = e;
	}
	return other;
}

static bool is_system_wide(const struct resolver *r, const char *name)
{
	const struct listed_event *listed = find_listed(r, name);

	return listed ? !pmu_is_a_cores(listed->pmu)
		      : g_ascii_strncasecmp(name, "unc_", 4) == 0 ||
				g_ascii_strcasecmp(name, "tsc") == 0 ||
				strcmp(name, "user_time") == 0 || strcmp(name, "system_time") == 0;
}

static int other_cores(const struct resolver *r, const char *name, const char *pmu,
		       struct error *err)
{
	return r->type->folder ? error_set(err, -ENODEV, "%s counts only on %s", name, pmu)
			       : error_set(err, -ENODEV, NO_PMU);
}

static int apply_generic(const struct resolver *r, const struct generic_event *g, struct event *e,
			 struct error *err)
{
	if (g->leaves_cpu)
		return error_set(
			err, -EXDEV,
			"%s happens as a thread leaves its CPU, so no window can count it; "
			"use saccade stat",
			g->name);
	if (g->type != PERF_TYPE_SOFTWARE && !r->type->folder)
		return error_set(err, -ENODEV, NO_PMU);
	/* An event for one CPU finds that CPU's PMU by itself, on a hybrid too. */
	e->type = g->type;
	e->config[0] = g->config;
	return 0;
}

/* Intel's top-down figures that the CPU works out itself. */
static bool is_ready_made(uint64_t config)
{
	return (config & 0x80ff) == 0x8000;
}

/*
 * Intel has no event 0, and the kernel gives a few of its masks to fixed counters. libpfm4 also
 * puts others there, which then count nothing or another thing.
 */
static bool is_misnumbered(const struct core_type *type, uint64_t config)
{
	return cpuid_is_intel(type->cpuid) && (config & 0xff) == 0 && !is_ready_made(config) &&
	       config != INTEL_INSTRUCTIONS && config != INTEL_REF_CYCLES;
}

static int apply_pfm(const struct resolver *r, const char *name, struct event *e, struct error *err)
{
	int rc = pfm_apply(name, e, err);

	if (rc == -ENOENT)
		return unknown(r, name, err);
	if (rc == -EXDEV)
		return not_a_cores(name, err);
	if (rc < 0 || !r->type->folder)
		return rc < 0 ? rc : error_set(err, -ENODEV, NO_PMU);
	/* It may know one kind of core only, and on the other the number is another event. */
	if (r->type->hybrid && e->type != r->type->perf_type)
		return error_set(err, -ENODEV, "libpfm4 does not know %s for %s; use --events-file",
				 name, r->type->pmu);
	if (is_misnumbered(r->type, e->config[0]))
		return error_set(err, -ENODEV,
				 "libpfm4's number for %s is doubtful; use --events-file", name);
	e->type = r->type->perf_type;
	return 0;
}

static int apply_name(const struct resolver *r, const char *name, struct event *e,
		      struct error *err)
{
	const struct listed_event *listed = find_listed(r, name);
	const char *folder = r->type->folder;

	if (is_system_wide(r, name))
		return not_a_cores(name, err);
	if (listed && !pmu_matches(listed->pmu, r->type->pmu))
		return other_cores(r, name, listed->pmu, err);
	if (!folder && (listed || raw_event_parse(name, &e->config[0])))
		return error_set(err, -ENODEV, NO_PMU);
	if (listed)
		return terms_apply(folder, listed->terms, e, err) < 0
			       ? error_wrap(err, -ENODEV, "%s", name)
			       : 0;
	if (folder &&
	    (alias_apply(folder, name, e, err) == 0 || raw_event_parse(name, &e->config[0])))
		return 0;
	return apply_pfm(r, name, e, err);
}

/* perf takes cha for uncore_cha_0 and its like. */
static int other_pmu(const struct resolver *r, const char *pmu, const char *text, struct error *err)
{
	g_autoptr(GPtrArray) devices = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *folder = g_strconcat(r->type->root, PMU_DEVICES, NULL);
	bool exists = g_str_has_prefix(pmu, "uncore") || g_ascii_strncasecmp(pmu, "unc_", 4) == 0;

	if (pmu_is_a_cores(pmu))
		return other_cores(r, text, pmu, err);
	pmu_list(folder, "", devices);
	for (guint i = 0; i < devices->len; i++) {
		const char *device = devices->pdata[i];

		exists |= pmu_matches(pmu, device + (g_str_has_prefix(device, "uncore_") ? 7 : 0));
	}
	if (exists)
		return not_a_cores(text, err);
	return error_set(
		err, -ENOENT,
		"this host has no PMU '%s', and only its cores' (%s) counts for a function", pmu,
		r->type->pmu);
}

/* perf wants quotes around a name with a dot in it. */
static int rename_event(const char *given, struct event *e, struct error *err)
{
	char *name = g_strstrip(g_strdelimit(g_strdup(given), "'\"", ' '));

	g_free(e->name);
	e->name = name;
	/* The built-in metrics, and every query, take these names at their word. */
	if (!*name || generic_event_find(name) || strcmp(name, FORMULA_DURATION) == 0)
		return error_set(err, -EINVAL, "an event cannot be named '%s'; choose a new name",
				 name);
	return 0;
}

/* The first item may be an event, which the terms after it change: cpu/L1D.MISS,cmask=1/. */
static int apply_pmu_form(const struct resolver *r, const char *text, struct event *e,
			  struct error *err)
{
	g_auto(GStrv) parts = g_strsplit(text, "/", -1);
	g_auto(GStrv) terms = text_list(parts[1]);

	if (g_strv_length(parts) != 3 || *parts[2] || !*terms)
		return error_set(err, -EINVAL,
				 "cannot read '%s'; write it like cpu/event=0x3c,umask=1/", text);
	if (is_system_wide(r, *terms))
		return not_a_cores(*terms, err);
	if (!pmu_matches(parts[0], r->type->pmu))
		return other_pmu(r, parts[0], text, err);
	if (generic_event_find(*terms) && !terms[1])
		return apply_generic(r, generic_event_find(*terms), e, err);
	if (!r->type->folder)
		return error_set(err, -ENODEV, NO_PMU);
	for (char **term = terms; *term; term++) {
		int rc = g_str_has_prefix(*term, "name=")
				 ? rename_event(*term + strlen("name="), e, err)
				 : term_apply(r->type->folder, *term, e, err);

		if (rc == -ENOENT && term == terms && !strchr(*term, '='))
			rc = apply_name(r, *term, e, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Cuts them off the text. Precision, p, is for sampling and means nothing to a count. */
static int take_modifiers(char *text, struct event *e, struct error *err)
{
	g_autoptr(GString) all = g_string_new(NULL);
	char *slash = strrchr(text, '/');

	if (slash && slash != strchr(text, '/')) {
		g_string_append(all, slash + 1 + (slash[1] == ':'));
		slash[1] = 0;
	}
	for (char *colon; !slash && (colon = strrchr(text, ':')); *colon = 0) {
		const char *tail =
			g_ascii_strcasecmp(colon, ":retire_latency") == 0 ? "R" : colon + 1;

		/* Anything else may be libpfm4's: a unit mask, or c=1. */
		if (tail[strspn(tail, MODIFIERS)] &&
		    generic_event_prefix(text) != (size_t)(colon - text))
			break;
		g_string_append(all, tail);
	}
	if (all->str[strspn(all->str, MODIFIERS)])
		return error_set(err, -EINVAL, "unknown modifier '%s' on %s; use u or k", all->str,
				 text);
	if (strpbrk(all->str, "Rr"))
		return error_set(err, -EXDEV, "the retirement latency of %s is not a counter",
				 text);
	e->exclude_user = strchr(all->str, 'k') && !strchr(all->str, 'u');
	e->exclude_kernel = strchr(all->str, 'u') && !strchr(all->str, 'k');
	return 0;
}

/* Arm's PMUs take any number, and count nothing for a common event that sysfs does not list. */
static bool is_unlisted_on_arm(const struct core_type *type, const struct event *e)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	struct error unused;

	if (!g_str_has_prefix(type->pmu, "armv") || e->type != type->perf_type ||
	    e->config[0] >= ARM_COMMON_EVENTS)
		return false;
	pmu_list(type->folder, "events", names);
	for (guint i = 0; i < names->len; i++) {
		struct event listed = { 0 };

		if (alias_apply(type->folder, names->pdata[i], &listed, &unused) == 0 &&
		    listed.config[0] == e->config[0])
			return false;
	}
	return true;
}

static int resolve(const struct resolver *r, const char *spelling, struct event *e,
		   struct error *err)
{
	g_autofree char *text = g_strdup(spelling);
	int rc = take_modifiers(text, e, err);
	const struct generic_event *generic = generic_event_find(text);
	const char *mode = e->exclude_user ? "k" : e->exclude_kernel ? "u" : "";

	e->name = g_strconcat(generic ? generic->name : text,
			      *mode && !strchr(text, '/') ? ":" : "", mode, NULL);
	if (rc < 0)
		return rc;
	if (generic)
		return apply_generic(r, generic, e, err);
	rc = strchr(text, '/') ? apply_pmu_form(r, text, e, err) : apply_name(r, text, e, err);
	if (rc == 0 && is_unlisted_on_arm(r->type, e))
		return error_set(err, -ENODEV, "%s: " NOT_COUNTED, e->name);
	e->needs_slots = cpuid_is_intel(r->type->cpuid) && e->type == r->type->perf_type &&
			 is_ready_made(e->config[0]);
	return rc;
}

static struct entry *add_entry(struct resolver *r, const char *text)
{
	struct entry *entry = g_new0(struct entry, 1);
	struct event *e = &entry->event;
	struct error err;

	*e = (struct event){ .type = r->type->perf_type, .scale = 1 };
	entry->rc = resolve(r, text, e, &err);

	const struct event *twin = entry->rc == 0 ? g_hash_table_lookup(r->by_name, e->name) : NULL;
	if (twin &&
	    (twin->type != e->type || memcmp(twin->config, e->config, sizeof(e->config)) != 0 ||
	     twin->exclude_user != e->exclude_user || twin->exclude_kernel != e->exclude_kernel))
		entry->rc = error_set(&err, -EINVAL, "two different events are named %s", e->name);
	if (entry->rc < 0)
		entry->why = g_strdup(err.text);
	else if (!twin)
		g_hash_table_insert(r->by_name, e->name, e);
	return entry;
}

int resolver_find(struct resolver *r, const char *text, const struct event **out, struct error *err)
{
	g_autofree char *lower = g_ascii_strdown(text, -1);
	const struct event *named = g_hash_table_lookup(r->by_name, text);
	struct entry *entry = g_hash_table_lookup(r->entries, text);

	if (named) {
		*out = named;
		return 0;
	}
	if (!entry)
		entry = g_hash_table_lookup(r->alike, lower);
	if (!entry) {
		entry = add_entry(r, text);
		g_hash_table_insert(r->entries, g_strdup(text), entry);
		if (entry->rc == 0)
			g_hash_table_insert(r->alike, g_steal_pointer(&lower), entry);
	}
	if (entry->rc < 0)
		return error_set(err, entry->rc, "%s", entry->why);
	*out = g_hash_table_lookup(r->by_name, entry->event.name);
	return 0;
}

void resolver_free(struct resolver *r)
{
	g_hash_table_unref(r->by_name);
	g_hash_table_unref(r->alike);
	g_hash_table_unref(r->entries);
	g_free(r);
}
