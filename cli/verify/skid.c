#include "cli/verify/skid.h"

#include <math.h>

#include "base/fields.h"
#include "cli/verify/judge.h"
#include "collector/query/query.h"

json_t *verify_skid(int owner, const json_t *report, const struct truth *plain)
{
	double seen[KERNELS], due[KERNELS], all_seen = 0, all_due = 0, samples = 0;

	for (int k = 0; k < KERNELS; k++) {
		const json_t *row = verify_row(report, k);
		const json_t *count = json_object_get(row, WEIGHT_COUNT);

		seen[k] = number_at(count, "value");
		due[k] = plain->signatures_per_s[k][owner] * number_at(row, "cpu_seconds");
		all_seen += seen[k];
		all_due += due[k];
		samples += number_at(count, "samples");
	}
	if (!(all_seen > 0 && due[owner] > 0))
		return json_pack("{sn ss}", "value", "reason",
				 all_seen > 0 ? "plain counting saw none in that kernel"
					      : "the kernels have no samples of it");

	/* What the owner lacks of its part is what the others have too much. */
	double lost = 1 - seen[owner] / all_seen / (due[owner] / all_due);
	return json_pack("{sf sf sf sI}", "value", lost, "elsewhere", 1 - seen[owner] / all_seen,
			 "due_elsewhere", 1 - due[owner] / all_due, "samples", (json_int_t)samples);
}
