/* The collectors that an agent talks to, and what it shows them. */
#pragma once

#include "exporter/credentials.h"

typedef struct destination {
	char *urls;      /* with commas */
	GPtrArray *uris; /* the same, as GUri */
	struct credentials credentials;
} Destination;

/* The URLs must be valid. Fails if a file cannot be used. */
int destination_open(const char *urls, const struct credential_files *files,
		     struct destination **out, struct error *err);
/* Whether they name the same collectors and files. */
bool destination_is_same(const struct destination *a, const struct destination *b);
/* For another link, which keeps its own account of how the files change. */
struct destination *destination_copy(const struct destination *d);
void destination_free(struct destination *d); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Destination, destination_free)
