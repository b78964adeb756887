/* What one query calls each function, and where in the source it is. */
#pragma once

#include "collector/names/index.h"
#include "collector/store/store.h"

typedef struct namer Namer;

/* Borrows indexes, which may be NULL. */
struct namer *namer_new(const struct index_source *indexes);
/* A new string: the agent's name, or else a late one, or else module+0xoffset. */
json_t *namer_name(struct namer *n, const struct function_name *f);
/* Whether that is a name, and not its place. */
bool namer_knows(struct namer *n, const struct function_name *f);
/* A C++ function also answers to its name without the parameters. */
bool namer_is_called(struct namer *n, const struct function_name *f, const char *wanted);
/* A new reference to {"file", "line"}, which are null beside a "reason" where unknown. */
json_t *namer_source(struct namer *n, const struct function_name *f);
void namer_free(struct namer *n);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Namer, namer_free)
