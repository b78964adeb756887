#include "agent/health/health.h"

#include "base/clock.h"
#include "base/units.h"

#define PATIENCE_INTERVALS 3
/* With a short interval, indexing one large file takes several. */
#define LEAST_PATIENCE_NS (3 * SECOND)

static int64_t patience_ns(const struct health *h)
{
	return MAX(PATIENCE_INTERVALS * h->interval_ns, LEAST_PATIENCE_NS);
}

bool health_is_stuck(const struct health *h, int64_t now_ns)
{
	return now_ns - h->last_sealed_ns > patience_ns(h);
}

char *health_complaints(const struct health *h, int64_t now_ns)
{
	const struct delivery *d = &h->delivery;
	GString *text = g_string_new(NULL);

	if (health_is_stuck(h, now_ns))
		g_string_append_printf(text,
				       "no batch has been sealed for %s; one is due every %s\n",
				       format_duration((double)(now_ns - h->last_sealed_ns)).text,
				       format_duration((double)h->interval_ns).text);
	if (d->failing_since_ns && now_ns - d->failing_since_ns > patience_ns(h))
		g_string_append_printf(
			text, "delivery has been failing for %s, and %u batches wait: %s\n",
			format_duration((double)(now_ns - d->failing_since_ns)).text, d->waiting,
			d->failure);
	return g_string_free(text, text->len == 0);
}
