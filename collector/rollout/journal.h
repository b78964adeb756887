/* The versions on disk: a folder with a JSON file for each. */
#pragma once

#include "collector/rollout/versions.h"

/* Makes the folder if need be. A damaged file fails it: any guess would change the fleet. */
int journal_load(const char *dir, struct instant now, struct versions *versions, struct error *err);
int journal_save(const char *dir, const struct version *v, struct error *err);

/* A version's record as it is kept, borrowed; and back. The second fails with -EBADMSG. */
json_t *journal_record(const struct version *v);
int journal_read(json_t *record, struct instant now, struct version **out, struct error *err);
