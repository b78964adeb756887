#include "settings/show.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/mask.h"
#include "base/text.h"

#define COMMENT_COLUMN 39

/* In the largest unit that divides it. */
static char *in_units(double amount, const struct unit *u)
{
	while (u[1].name && fmod(amount, u->scale) != 0)
		u++;
	return g_strdup_printf("%.15g%s", amount / u->scale, u->name);
}

static char *show_duration(int64_t ns)
{
	static const struct unit units[] = {
		{ "m", MINUTE }, { "s", SECOND }, { "ms", MS }, { "us", US }, { 0 }
	};

	return in_units((double)ns, units);
}

static char *show_bytes(uint64_t bytes)
{
	static const struct unit units[] = {
		{ "GiB", 0x1p30 }, { "MiB", 0x1p20 }, { "KiB", 0x1p10 }, { 0 }
	};

	return in_units((double)bytes, units);
}

static char *show_budget(struct budget b)
{
	/* Without an exponent, which no setting takes. */
	g_autofree char *digits = g_strdup_printf("%.12f", b.in_cores ? b.amount : 100 * b.amount);
	int len = (int)strlen(digits);

	while (digits[len - 1] == '0')
		len--;
	return g_strdup_printf("%.*s%s", len - (digits[len - 1] == '.'), digits,
			       b.in_cores ? "cores" : "%");
}

static char *show_window(const struct settings *s)
{
	if (s->window_cycles)
		return g_strdup_printf("%" G_GINT64_FORMAT "cycles", s->window_cycles);
	return s->window_ns ? show_duration(s->window_ns) : NULL;
}

static const char *last_given(const struct settings *s, const char *name)
{
	const char *value = NULL;

	ARRAY_EACH(const struct given, g, s->given)
		value = strcmp(g->name, name) == 0 ? g->value : value;
	return value;
}

static const char *plain_text(const struct settings *s, const char *name)
{
	const struct param texts[] = {
		{ "collector", s->collector },
		{ "listen", s->listen },
		{ "state-dir", s->state_dir },
		{ "token-file", s->token_file },
		{ "ca-file", s->ca_file },
		{ "cert-file", s->cert_file },
		{ "key-file", s->key_file },
		{ "kubernetes-node", s->node },
		{ "kubernetes-api", s->kubernetes_api },
		{ "kubernetes-account", s->kubernetes_account },
		{ "host", settings_host(s) },
		{ "engine", engine_names[s->engine] },
		{ "totals", s->totals ? "true" : "false" },
		{ "calibration", last_given(s, "calibration") },
		{ "pause", s->pause ? "true" : "false" },
		{ "refuse-pushes", s->refuses_pushes ? "true" : "false" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (strcmp(texts[i].name, name) == 0)
			return texts[i].value;
	return NULL;
}

char *settings_show(const struct settings *s, const char *name)
{
	if (strcmp(name, "rate") == 0)
		return g_strdup_printf("%.12g", s->rate);
	if (strcmp(name, "event-rate") == 0)
		return g_strdup_printf("%.12g", settings_event_rate(s));
	if (strcmp(name, "window") == 0)
		return show_window(s);
	if (strcmp(name, "interval") == 0)
		return show_duration(s->interval_ns);
	if (strcmp(name, "budget") == 0)
		return show_budget(s->budget);
	if (strcmp(name, "memory-limit") == 0)
		return show_bytes(s->memory_limit);
	if (strcmp(name, "spool-size") == 0)
		return show_bytes(s->spool_bytes);

	char *text = g_strdup(plain_text(s, name));

	if (text && strcmp(name, "collector") == 0)
		mask_passwords(text);
	return text;
}

/* JSON's strings are YAML's too. */
static char *quoted(const char *value)
{
	json_auto_t *string = json_any_text(value);
	bool is_plain = g_ascii_isalnum(*value) &&
			!value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-=/%")];

	return is_plain ? g_strdup(value) : json_dumps(string, JSON_ENCODE_ANY);
}

/* g is NULL for a default. */
static void put_line(GString *out, const char *head, const char *value, const struct given *g)
{
	g_autofree char *safe = value ? quoted(value) : NULL;
	g_autofree char *line = g_strconcat(head, " ", safe, NULL);
	g_autofree char *origin = text_printable(!g ? "default" : g->file ? g->file : "flag");

	g_string_append_printf(out, "%-*s # %s", COMMENT_COLUMN, line, origin);
	if (g && g->file && g->line)
		g_string_append_printf(out, ", line %zu", g->line);
	g_string_append_c(out, '\n');
}

static void put_setting(const struct settings *s, const char *name, GString *out)
{
	bool is_list = settings_is_list(name), has_items = false;
	g_autofree char *value = is_list ? NULL : settings_show(s, name);
	g_autofree char *head = g_strconcat(is_list || value ? "" : "# ", name, ":", NULL);
	const struct given *last = NULL;

	ARRAY_EACH(const struct given, g, s->given) {
		if (strcmp(g->name, name) != 0)
			continue;
		last = g;
		if (!is_list || !g->value)
			continue;
		if (!has_items)
			g_string_append_printf(out, "%s\n", head);
		has_items = true;
		put_line(out, "  -", g->value, g);
	}

	g_autofree char *empty = g_strconcat(head, " []", NULL);

	if (!has_items)
		put_line(out, is_list ? empty : head, value, last);
}

void settings_print(const struct settings *s, unsigned int cpus, GString *out)
{
	g_autofree struct flag *flags = settings_flags(FOR_AGENT);
	struct settings here = *s;

	here.memory_limit = settings_memory_limit(s, cpus);
	for (const struct flag *f = flags; f->name; f++)
		put_setting(&here, f->name, out);
}
