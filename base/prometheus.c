#include "base/prometheus.h"

#include <string.h>

void prometheus_declare(GString *out, const char *name, const char *help)
{
	g_string_append_printf(out, "# HELP saccade_%s %s\n# TYPE saccade_%s %s\n", name, help,
			       name, g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void append_escaped(GString *out, const char *text)
{
	for (;; text++) {
		size_t plain = strcspn(text, "\\\"\n");

		g_string_append_len(out, text, (gssize)plain);
		text += plain;
		if (!*text)
			return;
		g_string_append_c(out, '\\');
		g_string_append_c(out, *text == '\n' ? 'n' : *text);
	}
}

void prometheus_put(GString *out, const char *name, const char *const *labels, double value)
{
	char number[32];

	g_string_append(g_string_append(out, "saccade_"), name);
	for (const char *const *label = labels; label && *label; label += 2) {
		g_string_append(out, label == labels ? "{" : ",");
		g_string_append(g_string_append(out, label[0]), "=\"");
		append_escaped(out, label[1]);
		g_string_append(out, label[2] ? "\"" : "\"}");
	}
	g_snprintf(number, sizeof(number), " %.15g\n", value);
	g_string_append(out, number);
}

void prometheus_put_one(GString *out, const char *name, const char *help, double value)
{
	prometheus_declare(out, name, help);
	prometheus_put(out, name, NULL, value);
}
