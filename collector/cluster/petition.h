/* A push or a rollback, which only the judge may carry out, and its form on the way there. */
#pragma once

#include "collector/rollout/helm.h"

struct petition {
	bool is_rollback;
	int64_t number;           /* of a rollback */
	struct push_request push; /* of which a rollback has only the author */
};

/* Fails as the helm does. */
int petition_answer(struct helm *h, const struct petition *p, struct instant now, json_t **answer,
		    struct error *err);

/* Both give new objects. The second gives {"answer"}, or {"code", "error"}. */
json_t *petition_write(const struct petition *p);
json_t *petition_hear(struct helm *h, const json_t *written, struct instant now);
/* From that, as if the petition had been answered here. */
int petition_result(const json_t *heard, json_t **answer, struct error *err);
