#include "cli/verify/advice.h"

#include <stdbool.h>
#include <string.h>

#include "base/fields.h"

/* A short window that passes where a longer one fails has only been lucky. */
static bool is_sound(const json_t *run, const json_t *runs)
{
	const json_t *other;
	size_t i;

	json_array_foreach(runs, i, other) {
		if (strcmp(text_at(other, "engine"), text_at(run, "engine")) == 0 &&
		    number_at(other, "window_ns") >= number_at(run, "window_ns") &&
		    !json_is_true(json_object_get(other, "ok")))
			return false;
	}
	return true;
}

json_t *verify_recommend(const json_t *runs)
{
	const json_t *best = NULL, *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (is_sound(run, runs) &&
		    (!best || (strcmp(text_at(run, "engine"), text_at(best, "engine")) == 0 &&
			       number_at(run, "window_ns") < number_at(best, "window_ns"))))
			best = run;
	}
	return best ? json_pack("{ss ss}", "engine", text_at(best, "engine"), "window",
				text_at(best, "window"))
		    : json_null();
}

/* NULL if there is none. Any engine will do for "". */
static const json_t *first_run(const json_t *runs, const char *engine)
{
	const json_t *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (!*text_at(run, "reason") &&
		    (!*engine || strcmp(text_at(run, "engine"), engine) == 0))
			return run;
	}
	return NULL;
}

static const json_t *ok_by(const json_t *run, const char *estimator)
{
	return json_object_get(json_object_get(run, estimator), "ok");
}

static json_t *not_ok(json_t *ok, const char *reason)
{
	return json_pack("{so ss}", "ok", ok, "reason", reason);
}

static json_t *sum_up_windows(bool recommended, const json_t *short_run)
{
	if (!recommended)
		return not_ok(json_false(), "no window agrees with plain counting");
	if (json_is_false(ok_by(short_run, "by_windows")))
		return not_ok(json_false(),
			      "a figure for short calls is wrong, and not marked as blurred");
	return json_pack("{sb}", "ok", true);
}

static json_t *sum_up_events(const json_t *runs, const char *engine, const json_t *short_run)
{
	const json_t *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (strcmp(text_at(run, "engine"), engine) == 0 &&
		    json_is_false(ok_by(run, "by_events")))
			return not_ok(json_false(), "a figure for long calls is wrong");
	}
	if (!short_run)
		return not_ok(json_null(), "short calls could not be run");
	if (json_is_false(ok_by(short_run, "by_events")))
		return not_ok(json_false(), "a figure for short calls is wrong");
	if (!json_is_true(ok_by(short_run, "by_events")))
		return not_ok(json_null(),
			      text_at(json_object_get(short_run, "by_events"), "reason"));
	return json_pack("{sb}", "ok", true);
}

json_t *verify_estimators(const json_t *runs, const json_t *short_runs)
{
	json_auto_t *best = verify_recommend(runs);
	const char *engine = text_at(first_run(runs, text_at(best, "engine")), "engine");
	const json_t *short_run = first_run(short_runs, engine);

	return json_pack("{so so}", "windows", sum_up_windows(json_is_object(best), short_run),
			 "events", sum_up_events(runs, engine, short_run));
}
