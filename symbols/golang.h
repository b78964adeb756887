/* Go's own table of functions (pclntab, from Go 1.16 on). The runtime needs it, so it stays. */
#pragma once

#include "symbols/function.h"
#include "symbols/layout.h"
#include "symbols/step.h"

struct go_table {
	struct section s;
	size_t field_bytes; /* of a start, and of a record's place */
	uint64_t functions, base, names_at, values_at, list_at;
};

/* It has no functions if the file is not Go's. */
void go_table_read(struct reader *r, const struct layout *l, struct go_table *out);
bool go_table_find(struct reader *r, const struct go_table *t, uint64_t address,
		   struct function *out, struct step *step);
