/* Shorthands for GLib's arrays of structs. */
#pragma once

#include <glib.h>

#define ARRAY_OF(type) g_array_new(FALSE, TRUE, sizeof(type))
#define ARRAY_AT(array, type, i) (&g_array_index(array, type, i))
/* The array must not grow inside the loop. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot be parenthesised */
#define ARRAY_EACH(type, item, array)                                                              \
	for (type *item = (array)->len ? (type *)(void *)(array)->data : NULL;                     \
	     item && item < (type *)(void *)(array)->data + (array)->len; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For the hottest loops: GLib divides at each append, which takes longer than all the rest. */
struct vector {
	void *data;
	size_t len, room;
};

/* Makes room for n more, uninitialised, and gives the first. */
static inline void *vector_extend(struct vector *v, size_t n, size_t size)
{
	if (!v->data || v->len + n > v->room) {
		v->room = 2 * (v->len + n) + 16;
		v->data = g_realloc_n(v->data, v->room, size);
	}
	v->len += n;
	return (char *)v->data + (v->len - n) * size;
}
static inline void vector_clear(struct vector *v)
{
	g_free(v->data);
	*v = (struct vector){ 0 };
}
#define AUTO_VECTOR __attribute__((cleanup(vector_clear)))

#define VECTOR_ADD(v, type, value) (*(type *)vector_extend(v, 1, sizeof(type)) = (value))
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot be parenthesised */
#define VECTOR_EACH(type, item, v)                                                                 \
	for (type *item = (v)->data; item && item < (type *)(v)->data + (v)->len; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For a small set of pointers. */
static inline void array_add_once(GPtrArray *set, const void *item)
{
	if (!g_ptr_array_find(set, item, NULL))
		g_ptr_array_add(set, (void *)item);
}

/* For comparison functions: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
