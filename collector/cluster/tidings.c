#include "collector/cluster/tidings.h"

#include "base/fields.h"

#define MAX_BEATS 100000

/* In the order of a message, to which later releases may add. */
#define VITAL(name) offsetof(struct vitals, name)
static const size_t vitals[] = { VITAL(batches),  VITAL(seconds),        VITAL(capacity),
				 VITAL(overhead), VITAL(busy),           VITAL(samples),
				 VITAL(lost),     VITAL(allowed),        VITAL(shed),
				 VITAL(paused),   VITAL(resident_bytes), VITAL(memory_is_full) };
_Static_assert(sizeof(struct vitals) == G_N_ELEMENTS(vitals) * sizeof(double), "all are told");

json_t *tidings_new(void)
{
	return json_pack("{s{} s[]}", "polls", "beats");
}

bool tidings_are_empty(const json_t *message)
{
	return json_object_size(json_object_get(message, "polls")) == 0 &&
	       json_array_size(json_object_get(message, "beats")) == 0;
}

void tidings_add_poll(json_t *message, const char *host, json_t *poll, struct instant now)
{
	json_object_set_new(json_object_get(message, "polls"), host,
			    json_pack("{so sI}", "poll", poll, "unix_ns", (json_int_t)now.unix_ns));
}

bool tidings_add_beat(json_t *message, const struct beat *beat)
{
	json_t *beats = json_object_get(message, "beats");
	double numbers[G_N_ELEMENTS(vitals)];

	if (json_array_size(beats) >= MAX_BEATS)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(vitals); i++)
		memcpy(&numbers[i], (const char *)&beat->vitals + vitals[i], sizeof(double));

	/* Printing them would take longer than the rest of a beat's way. */
	g_autofree char *packed = g_base64_encode((guchar *)numbers, sizeof(numbers));

	json_array_append_new(beats,
			      json_pack("[s s I b s]", beat->host, beat->agent_version,
					(json_int_t)beat->version, beat->is_typical, packed));
	return true;
}

static void deliver_beat(json_t *told, struct helm *h, struct instant then)
{
	struct beat beat = { text_of(json_array_get(told, 0)), text_of(json_array_get(told, 1)),
			     json_integer_value(json_array_get(told, 2)),
			     json_is_true(json_array_get(told, 3)) };
	size_t len;
	g_autofree guchar *numbers = g_base64_decode(text_of(json_array_get(told, 4)), &len);

	for (size_t i = 0; i < MIN(G_N_ELEMENTS(vitals), len / sizeof(double)); i++)
		memcpy((char *)&beat.vitals + vitals[i], numbers + i * sizeof(double),
		       sizeof(double));
	helm_beat(h, &beat, then);
}

void tidings_deliver(json_t *message, struct helm *h, int64_t steady_ns)
{
	const char *host;
	struct error unused;
	json_t *told;
	size_t i;

	json_object_foreach(json_object_get(message, "polls"), host, told) {
		struct poll *poll;

		if (poll_read(json_object_get(told, "poll"), &poll, &unused) == 0)
			helm_hear_poll(h, poll,
				       (struct instant){ steady_ns, integer_at(told, "unix_ns") });
	}
	json_array_foreach(json_object_get(message, "beats"), i, told)
		deliver_beat(told, h, (struct instant){ steady_ns });
}
