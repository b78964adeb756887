#include "agent/push/holdings.h"

#include <math.h>

#include "base/fields.h"
#include "settings/push.h"

#define FORMAT 1
#define MAX_LAYERS 1024
#define MAX_BURST_SECONDS 86400

void holdings_init(struct holdings *h)
{
	*h = (struct holdings){ json_array(), json_array(), json_object() };
}

void holdings_clear(struct holdings *h)
{
	json_decref(h->offered);
	json_decref(h->good);
	json_decref(h->refused);
	g_free(h->suspect);
}

static json_t *with_id(const json_t *layers, const char *id)
{
	json_t *layer;
	size_t i;

	json_array_foreach(layers, i, layer) {
		if (strcmp(text_at(layer, "id"), id) == 0)
			return layer;
	}
	return NULL;
}

static int check_layers(const json_t *layers, struct error *err)
{
	bool is_sound = json_is_array(layers) && json_array_size(layers) <= MAX_LAYERS;
	const json_t *layer;
	size_t i;

	json_array_foreach(layers, i, layer)
		is_sound &= *text_at(layer, "id") && integer_at(layer, "version") > 0 &&
			    json_is_object(json_object_get(layer, "settings"));
	return is_sound ? 0 : error_set(err, -EBADMSG, "it is not a list of versions of settings");
}

int holdings_offer(struct holdings *h, const json_t *layers, json_t *running, double now,
		   struct error *err)
{
	json_t *layer, *refusal;
	const char *id;
	void *next;
	size_t i;

	if (check_layers(layers, err) < 0)
		return -EBADMSG;

	bool is_same = layers_are_same(h->offered, layers);

	/* With strikes from earlier runs, it is no refuge. */
	if (!is_same && running && h->strikes <= h->is_counted)
		holdings_trust(h, running);
	json_decref(h->offered);
	h->offered = json_deep_copy(layers);
	json_array_foreach(h->offered, i, layer) {
		double left = fmin(number_at(layer, "seconds_left"), MAX_BURST_SECONDS);

		if (push_is_burst(layer))
			json_object_set_new(layer, "ends", json_real(now + left));
	}
	json_object_foreach_safe(h->refused, next, id, refusal)
	{
		if (!with_id(layers, id))
			json_object_del(h->refused, id);
	}
	/* What did not fit with the old layers may fit with these. */
	if (!is_same)
		holdings_reconsider(h);
	return 0;
}

static bool is_refused(const struct holdings *h, const json_t *layer)
{
	return json_object_get(h->refused, text_at(layer, "id")) != NULL;
}

/* Never a later version: that is one which was rolled back. */
static json_t *fallback_of(const struct holdings *h, const json_t *refused)
{
	json_t *layer;
	size_t i;

	json_array_foreach(h->good, i, layer) {
		if (!push_is_burst(layer) && !push_is_burst(refused) && !is_refused(h, layer) &&
		    strcmp(text_at(layer, "scope"), text_at(refused, "scope")) == 0 &&
		    integer_at(layer, "version") < integer_at(refused, "version"))
			return layer;
	}
	return NULL;
}

json_t *holdings_choose(const struct holdings *h, double now)
{
	json_t *choice = json_array(), *layer;
	size_t i;

	json_array_foreach(h->offered, i, layer) {
		json_t *chosen = is_refused(h, layer) ? fallback_of(h, layer) : layer;

		if (chosen && (!push_is_burst(chosen) || now < number_at(chosen, "ends")))
			json_array_append(choice, chosen);
	}
	return choice;
}

/* Of those that are not among `except`, which may be NULL. */
static const json_t *newest_of(const json_t *layers, const json_t *except)
{
	const json_t *newest = NULL, *layer;
	size_t i;

	json_array_foreach(layers, i, layer) {
		if (!with_id(except, text_at(layer, "id")) &&
		    integer_at(layer, "version") > integer_at(newest, "version"))
			newest = layer;
	}
	return newest;
}

static void refuse(struct holdings *h, const json_t *layer, const char *reason, bool crashed)
{
	json_object_set_new(h->refused, text_at(layer, "id"),
			    json_pack("{sI so sb}", "version", integer_at(layer, "version"),
				      "reason", json_any_text(reason), "crashed", crashed));
}

json_int_t holdings_refuse(struct holdings *h, const json_t *choice, json_int_t version,
			   const char *reason)
{
	const json_t *culprit = newest_of(choice, h->good), *layer;
	size_t i;

	json_array_foreach(choice, i, layer) {
		if (integer_at(layer, "version") == version)
			culprit = layer;
	}
	if (!culprit)
		culprit = newest_of(choice, NULL);
	refuse(h, culprit, reason, false);
	return integer_at(culprit, "version");
}

void holdings_pardon(struct holdings *h)
{
	g_free(g_steal_pointer(&h->suspect));
	h->strikes = 0;
	h->is_counted = false;
}

void holdings_trust(struct holdings *h, json_t *running)
{
	json_incref(running);
	json_decref(h->good);
	h->good = running;
	holdings_pardon(h);
}

void holdings_try(struct holdings *h, const json_t *choice)
{
	const json_t *unproven = newest_of(choice, h->good);

	if (!unproven)
		return;
	if (g_strcmp0(h->suspect, text_at(unproven, "id")) != 0) {
		holdings_pardon(h);
		h->suspect = g_strdup(text_at(unproven, "id"));
	}
	h->strikes += !h->is_counted;
	h->is_counted = true;
}

bool layers_are_same(const json_t *a, const json_t *b)
{
	const json_t *layer;
	size_t i;

	json_array_foreach(a, i, layer) {
		if (strcmp(text_at(layer, "id"), text_at(json_array_get(b, i), "id")) != 0)
			return false;
	}
	return json_array_size(a) == json_array_size(b);
}

double layers_end(const json_t *layers)
{
	double first = INFINITY;
	const json_t *layer;
	size_t i;

	json_array_foreach(layers, i, layer)
		first = push_is_burst(layer) ? fmin(first, number_at(layer, "ends")) : first;
	return first;
}

json_t *holdings_save(const struct holdings *h, double now, double unix_now)
{
	json_t *offered = json_deep_copy(h->offered), *layer;
	size_t i;

	json_array_foreach(offered, i, layer) {
		if (push_is_burst(layer))
			json_object_set_new(layer, "seconds_left",
					    json_real(number_at(layer, "ends") - now));
		json_object_del(layer, "ends");
	}
	return json_pack("{si sf so sO sO ss? sI}", "format", FORMAT, "unix_seconds", unix_now,
			 "offered", offered, "good", h->good, "refused", h->refused, "suspect",
			 h->suspect, "strikes", h->strikes);
}

int holdings_load(struct holdings *h, const json_t *saved, double now, double unix_now,
		  struct error *err)
{
	double passed = fmax(0, unix_now - number_at(saved, "unix_seconds"));
	json_t *good = json_object_get(saved, "good");

	if (integer_at(saved, "format") != FORMAT)
		return error_set(err, -EBADMSG, "it is damaged, or from a later release");
	if (check_layers(good, err) < 0 ||
	    holdings_offer(h, json_object_get(saved, "offered"), NULL, now - passed, err) < 0)
		return -EBADMSG;
	holdings_trust(h, good);
	json_object_update(h->refused, json_object_get(saved, "refused"));

	const json_t *suspect = with_id(h->offered, text_at(saved, "suspect"));

	if (suspect && integer_at(saved, "strikes") >= HOLDINGS_STRIKES) {
		refuse(h, suspect,
		       "the agent crashed or was killed " G_STRINGIFY(
			       HOLDINGS_STRIKES) " times in a row with it",
		       true);
	} else if (suspect) {
		h->suspect = g_strdup(text_at(suspect, "id"));
		h->strikes = integer_at(saved, "strikes");
	}
	return 0;
}

void holdings_reconsider(struct holdings *h)
{
	const char *id;
	json_t *refusal;
	void *next;

	json_object_foreach_safe(h->refused, next, id, refusal)
	{
		if (!flag_at(refusal, "crashed"))
			json_object_del(h->refused, id);
	}
}
