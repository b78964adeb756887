/* Reading an answer. A field that is missing or of another type reads as "" or 0. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/units.h"

static inline const char *text_of(const json_t *value)
{
	return json_is_string(value) ? json_string_value(value) : "";
}

static inline const char *text_at(const json_t *object, const char *key)
{
	return text_of(json_object_get(object, key));
}

static inline double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline bool has_number(const json_t *object, const char *key)
{
	return json_is_number(json_object_get(object, key));
}

/* "-" if it is unknown. */
static inline struct words bytes_at(const json_t *object, const char *key)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double amount = number_at(object, key);
	struct words out = { "-" };
	size_t unit = 0;

	for (; amount >= 1024 && unit + 1 < G_N_ELEMENTS(units); unit++)
		amount /= 1024;
	if (has_number(object, key))
		g_snprintf(out.text, sizeof(out.text), "%.*f%s", unit && amount < 100, amount,
			   units[unit]);
	return out;
}
