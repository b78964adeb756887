#include "base/labels.h"

#include <string.h>

const char *const builtin_labels[] = { "host",    "cpu_model", "service", "container",
				       "process", "thread",    NULL };

/* Rows carry their labels as fields, beside these. */
static const char *const row_fields[] = {
	"function", "leaf",          "module",  "leaf_module", "stack",
	"time",     "samples",       "share",   "cpu_seconds", "kernel_share",
	"windows",  "valid_windows", "metrics", NULL,
};

int label_check_name(const char *name, struct error *err)
{
	size_t len = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-/");

	if (len == 0 || len > LABEL_MAX_NAME || name[len] || g_ascii_isdigit(name[0]))
		return error_set(err, -EINVAL,
				 "'%.80s' cannot name a label; use up to %d letters, digits and "
				 "_ . - /, starting with a letter",
				 name, LABEL_MAX_NAME);
	if (g_strv_contains(row_fields, name))
		return error_set(err, -EINVAL, "'%s' names a column of reports, not a label", name);
	return 0;
}
