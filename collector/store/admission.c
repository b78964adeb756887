#include "collector/store/admission.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

GHashTable *spending_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct quota *spending_of(GHashTable *spending, const char *host)
{
	struct quota *spent = g_hash_table_lookup(spending, host);

	if (!spent)
		g_hash_table_insert(spending, g_strdup(host), spent = g_new0(struct quota, 1));
	return spent;
}

void spending_add(GHashTable *spending, const char *host, struct quota added, int sign)
{
	struct quota *spent = spending_of(spending, host);

	spent->label_sets += sign * added.label_sets;
	spent->names += sign * added.names;
}

int admission_check(const struct batch *b, int64_t detail_since_ns, const struct quota *spent,
		    const struct quota *most, struct drop *refusal, struct error *err)
{
	int64_t end_ns = b->start_unix_ns + b->duration_ns;
	bool is_old = end_ns <= detail_since_ns, of_names = spent->names > most->names;

	*refusal = (struct drop){ .first = b->sequence, .last = b->sequence };
	memcpy(refusal->run_id, b->run_id, sizeof(b->run_id));
	g_strlcpy(refusal->reason,
		  is_old     ? "too_old"
		  : of_names ? "too_many_names"
			     : "too_many_labels",
		  sizeof(refusal->reason));
	if (is_old)
		return error_set(
			err, -ESTALE,
			"the batch is too old to be checked for a duplicate: it ended at "
			"%s, and the store has only those after %s; check the host's clock",
			format_time(end_ns).text, format_time(detail_since_ns).text);
	if (of_names || spent->label_sets > most->label_sets)
		return error_set(err, -EDQUOT,
				 "this host has passed the limit of %" PRId64
				 " new %s in an hour; the collector's %s raises it",
				 of_names ? most->names : most->label_sets,
				 of_names ? "names" : "label sets",
				 of_names ? "--max-new-names" : "--max-new-labels");
	return 0;
}
