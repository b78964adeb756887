/* What the selection's batches say that they lack. */
#include "collector/query/answers.h"

static void add_loss(void *answer, const struct loss_sum *sum)
{
	double lost = json_number_value(json_object_get(answer, "lost"));

	json_object_set_new(json_object_get(answer, "losses"), sum->reason, json_count(sum->count));
	if (sum->samples)
		json_object_set_new(answer, "lost", json_count(lost + sum->count));
}

int add_losses(const struct question *q, json_t *answer, struct error *err)
{
	json_object_update_new(answer, json_pack("{si s{}}", "lost", 0, "losses"));
	return q->store->ops->losses(q->store, q->selection, add_loss, answer, err);
}
