#include "collector/upkeep/policy.h"

#include "base/clock.h"
#include "base/units.h"

#define DETAIL_DAYS 7
#define ROLLUP_DAYS 90
#define LEAST_BYTES 0x1p24
#define MOST_BYTES 0x1p47
#define NO_LIMIT INT64_MAX

#define MOST_NEW 1000000000

const struct flag policy_flags[] = {
	{ "retention", 0, "TIME", "how long to keep batches (" G_STRINGIFY(DETAIL_DAYS) "d)" },
	{ "rollup-retention", 0, "TIME",
	  "how long to keep hourly sums (" G_STRINGIFY(
		  ROLLUP_DAYS) "d, or --retention if longer)" },
	{ "max-size", 0, "SIZE", "past it, the oldest goes (with SQLite, half the disk)" },
	{ "max-new-labels", 0, "N", "label sets that one host may add in an hour (1000000)" },
	{ "max-new-names", 0, "N", "function names that one host may add in an hour (4000000)" },
	{ 0 },
};

static int read_age(const GArray *params, const char *name, int64_t *ns, struct error *err)
{
	const char *text = params_get(params, name);

	if (text && parse_duration(text, ns, err) < 0)
		return error_wrap(err, -EINVAL, "--%s", name);
	if (text && *ns < SECOND)
		return error_set(err, -EINVAL, "--%s: the shortest is 1s", name);
	return 0;
}

static int read_size(const char *text, int64_t *out, struct error *err)
{
	double bytes;

	if (!text)
		return 0;
	if (parse_bytes(text, &bytes, err) < 0)
		return error_wrap(err, -EINVAL, "--max-size");
	if (bytes < LEAST_BYTES || bytes > MOST_BYTES)
		return error_set(err, -EINVAL, "--max-size: choose from 16MiB to 128TiB");
	*out = (int64_t)bytes;
	return 0;
}

int policy_read(const GArray *params, struct policy *p, struct error *err)
{
	struct retention *r = &p->retention;

	*p = (struct policy){ .quota = DEFAULT_QUOTA };
	if (read_age(params, "retention", &r->detail_ns, err) < 0 ||
	    read_age(params, "rollup-retention", &r->hours_ns, err) < 0 ||
	    read_size(params_get(params, "max-size"), &r->max_bytes, err) < 0 ||
	    params_integer(params, "--", "max-new-labels", 1, MOST_NEW, &p->quota.label_sets, err) <
		    0 ||
	    params_integer(params, "--", "max-new-names", 1, MOST_NEW, &p->quota.names, err) < 0)
		return -EINVAL;
	if (r->hours_ns && r->hours_ns < r->detail_ns)
		return error_set(err, -EINVAL,
				 "--rollup-retention is shorter than --retention; sums are kept at "
				 "least as long as their batches");
	return 0;
}

struct retention policy_retention(const struct policy *p, bool upgraded, double disk_bytes)
{
	struct retention usual = { DETAIL_DAYS * DAY, ROLLUP_DAYS * DAY,
				   (int64_t)CLAMP(disk_bytes / 2, LEAST_BYTES, MOST_BYTES) };
	struct retention r = p->retention;

	if (upgraded)
		usual.detail_ns = usual.hours_ns = NO_LIMIT;
	if (upgraded || disk_bytes == 0)
		usual.max_bytes = NO_LIMIT;
	if (!r.detail_ns)
		r.detail_ns = MIN(usual.detail_ns, r.hours_ns ? r.hours_ns : NO_LIMIT);
	if (!r.hours_ns)
		r.hours_ns = MAX(usual.hours_ns, r.detail_ns);
	if (!r.max_bytes)
		r.max_bytes = usual.max_bytes;
	return r;
}

static struct words age_words(int64_t ns)
{
	return ns == NO_LIMIT ? (struct words){ "ever" } : format_duration((double)ns);
}

char *retention_describe(const struct retention *r)
{
	g_autofree char *size = g_format_size_full((guint64)r->max_bytes, G_FORMAT_SIZE_IEC_UNITS);

	return g_strdup_printf("keeping batches for %s and hourly sums for %s, %s%s",
			       age_words(r->detail_ns).text, age_words(r->hours_ns).text,
			       r->max_bytes == NO_LIMIT ? "with no --max-size" : "within ",
			       r->max_bytes == NO_LIMIT ? "" : size);
}
