/*
 * The collector's debug files, in one folder: ID.debug with its ID.index, and ID.dwz for a
 * supplement. Thread-safe; files are added one at a time, and finding an index never waits.
 */
#pragma once

#include "base/error.h"
#include "collector/names/index.h"

typedef struct shelf Shelf;
/* A file on its way in. Nothing else sees it until it is added. */
typedef struct draft Draft;

enum shelf_outcome {
	SHELF_ADDED,
	SHELF_REPLACED,
	SHELF_UNCHANGED, /* one with that ID, and as much to tell, was there */
};

struct shelved {
	struct debug_file file;
	enum shelf_outcome outcome;
};

/* Creates the folder if need be, and clears it of the drafts of a collector that was killed. */
int shelf_open(const char *dir, uint64_t max_file_bytes, struct shelf **out, struct error *err);
/* Whether a file in such a folder is one that was added, and not made from those. */
bool shelf_is_original(const char *name);
/* An index_source's find(). The index is mapped, and holds no descriptor. */
GBytes *shelf_find(void *shelf, const char *id);
/* Has fn called with each file before it is kept, which it is not if that fails. Call it first. */
typedef int shelf_share_fn(void *ctx, int fd, struct error *err);
void shelf_share(struct shelf *s, shelf_share_fn *fn, void *ctx);
/* Makes shelf_add() give up, now and from now on. */
void shelf_stop(struct shelf *s);
void shelf_free(struct shelf *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shelf, shelf_free)

/* Fails with -EFBIG over the limit, and with -ENOSPC if the file would leave the store no room. */
int shelf_check_size(const struct shelf *s, uint64_t bytes, struct error *err);
int draft_open(struct shelf *s, struct draft **out, struct error *err);
/* Fails as shelf_check_size() does, too. */
int draft_write(struct draft *d, const void *data, size_t len, struct error *err);
/* It has been shared already. */
void draft_mark_as_copy(struct draft *d);
void draft_free(struct draft *d); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)

/*
 * Reads the draft, which can take minutes, and keeps it durably if it adds something. Fails with
 * -ENODATA if it has no function, and with -ENOEXEC if it is otherwise of no use or lacks
 * expected_id, which may be NULL.
 */
int shelf_add(struct shelf *s, struct draft *d, const char *expected_id, struct shelved *out,
	      struct error *err);
