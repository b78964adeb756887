/* Fills the shelf from the debuginfod servers that the operator named, on a thread of its own. */
#pragma once

#include "collector/names/shelf.h"
#include "collector/store/store.h"

typedef struct debuginfod Debuginfod;

struct debuginfod_opts {
	const char *const *urls; /* NULL-terminated; each has passed download_check_url() */
	int64_t retry_ns;        /* the first wait after a miss; later ones double */
};

struct debuginfod_counts {
	unsigned long long fetched, missed, failed; /* requests */
	unsigned long long dropped; /* build IDs given up to make room for newer ones */
};

/* Borrows all three. It begins with the build IDs that the store already has. */
struct debuginfod *debuginfod_start(const struct debuginfod_opts *opts, struct store *store,
				    struct shelf *shelf);

/* The rest accept NULL, and may run on any thread. Only stopping waits for a server or a file. */
void debuginfod_note_batch(struct debuginfod *d, const struct batch *b);
struct debuginfod_counts debuginfod_counts(struct debuginfod *d);
/* Also stops the shelf. */
void debuginfod_stop(struct debuginfod *d);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Debuginfod, debuginfod_stop)
