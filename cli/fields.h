/* Reading an answer. A field that is missing or of another type reads as "" or 0. */
#pragma once

#include <jansson.h>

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
