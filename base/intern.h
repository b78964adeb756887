/* Numbers distinct keys 0, 1, 2.. in the order of first sight. Keys are compared byte by byte. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct intern Intern;

struct intern *intern_new(void);
/* Copies key if it is new. added may be NULL. */
uint32_t intern_add(struct intern *t, const void *key, size_t len, bool *added);
void intern_free(struct intern *t);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Intern, intern_free)
