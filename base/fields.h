/* Reading JSON. A field that is missing or of another type reads as "" or 0. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/units.h"

static inline const char *text_of(const json_t *value)
{
	return json_is_string(value) ? json_string_value(value) : "";
}

static inline const char *text_at(const json_t *object, const char *key)
{
	return text_of(json_object_get(object, key));
}

static inline json_t *member_in_any_case(const json_t *object, const char *key)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)object, name, value) {
		if (g_ascii_strcasecmp(name, key) == 0)
			return value;
	}
	return NULL;
}

static inline double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline bool has_number(const json_t *object, const char *key)
{
	return json_is_number(json_object_get(object, key));
}

static inline bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline json_int_t integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline bool has_text(const json_t *array, const char *text)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (strcmp(text_of(json_array_get(array, i)), text) == 0)
			return true;
	return false;
}

/* null if it is not finite. */
static inline json_t *json_figure(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

/* For text that may not be UTF-8, such as a message that was cut. */
static inline json_t *json_any_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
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
