#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

#define DIGITS "0123456789"
#define MAX_DURATION_NS (36500 * DAY)

static const struct unit time_units[] = {
	{ "ns", 1 },     { "us", US },      { "μs", US },     { "ms", MS },
	{ "s", SECOND }, { "sec", SECOND }, { "m", MINUTE },  { "min", MINUTE },
	{ "h", HOUR },   { "d", DAY },      { "w", 7 * DAY }, { NULL, 0 },
};

/* Unicode's own mapping makes no-break spaces plain ones, and the micro sign a Greek mu. */
static char *plain_form(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return g_utf8_normalize(valid, -1, G_NORMALIZE_NFKC);
}

/* Reads one number and its unit at *at, and moves past them. */
static int scan(const char **at, const char *text, const struct unit *units, const char *example,
		double *value, const struct unit **which, struct error *err)
{
	const char *p = *at + strspn(*at, " \t");
	g_autofree char *digits = g_strndup(p, strspn(p, DIGITS "."));
	char *end;
	double number = g_ascii_strtod(digits, &end);

	p += strlen(digits);
	if (!*digits || *end || *p == ',')
		return error_set(err, -EINVAL, "cannot read '%s'; write it like %s", text, example);

	g_autofree char *name = g_strndup(p, strcspn(p, DIGITS));
	*at = p + strlen(name);
	g_strstrip(name);
	for (const struct unit *u = units; u->name; u++) {
		if (strcmp(u->name, name) == 0) {
			*value = number * u->scale;
			if (which)
				*which = u;
			return 0;
		}
	}
	if (!*name)
		return error_set(err, -EINVAL, "'%s' needs a unit; write it like %s", text,
				 example);
	return error_set(err, -EINVAL, "unknown unit '%s' in '%s'; write it like %s", name, text,
			 example);
}

int parse_quantity(const char *text, const struct unit *units, const char *example, double *value,
		   const struct unit **which, struct error *err)
{
	g_autofree char *plain = plain_form(text);
	const char *at = plain;
	int rc = scan(&at, text, units, example, value, which, err);

	if (rc == 0 && *at)
		return error_set(err, -EINVAL, "cannot read '%s'; write it like %s", text, example);
	return rc;
}

int parse_duration(const char *text, int64_t *ns, struct error *err)
{
	g_autofree char *plain = plain_form(text);
	const char *at = plain;
	double total = 0;

	do {
		double part;
		int rc = scan(&at, text, time_units, "100us, 20ms, 10s, 5m, 2h or 7d", &part, NULL,
			      err);

		if (rc < 0)
			return rc;
		total += part;
	} while (*at);
	if (total > (double)MAX_DURATION_NS)
		return error_set(err, -EINVAL, "'%s' is longer than the limit of 100 years", text);
	*ns = llround(total);
	return 0;
}

int parse_bytes(const char *text, double *bytes, struct error *err)
{
	static const struct unit units[] = {
		{ "KiB", 0x1p10 }, { "MiB", 0x1p20 }, { "GiB", 0x1p30 },
		{ "Ki", 0x1p10 },  { "Mi", 0x1p20 },  { "Gi", 0x1p30 },
		{ "K", 0x1p10 },   { "M", 0x1p20 },   { "G", 0x1p30 },
		{ "kB", 1e3 },     { "KB", 1e3 },     { "MB", 1e6 },
		{ "GB", 1e9 },     { "TiB", 0x1p40 }, { "Ti", 0x1p40 },
		{ "T", 0x1p40 },   { "TB", 1e12 },    { 0 }
	};

	return parse_quantity(text, units, "500MiB or 8GiB", bytes, NULL, err);
}

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err)
{
	gint64 value;

	if (!g_ascii_string_to_signed(text, 10, min, max, &value, NULL))
		return error_set(err, -EINVAL,
				 "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
				 min, max);
	*out = value;
	return 0;
}

static GDateTime *parse_calendar(const char *text)
{
	/* GLib wants seconds; people often stop at the day or the minute. */
	static const char *const endings[] = { "", ":00", "T00:00:00" };
	g_autoptr(GTimeZone) local = g_time_zone_new_local();
	GDateTime *time = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(endings) && !time; i++) {
		g_autofree char *whole = g_strconcat(text, endings[i], NULL);

		time = g_date_time_new_from_iso8601(whole, local);
	}
	return time;
}

int parse_time(const char *text, int64_t now_ns, int64_t *unix_ns, struct error *err)
{
	int64_t age = 0;

	if (strcmp(text, "now") == 0 || parse_duration(text, &age, err) == 0) {
		*unix_ns = MAX(now_ns - age, 0);
		return 0;
	}

	g_autoptr(GDateTime) time = parse_calendar(text);
	if (!time || g_date_time_to_unix(time) < 0 || g_date_time_get_year(time) > 2200)
		return error_set(err, -EINVAL,
				 "cannot read the time '%s'; write it like 15m, 2030-01-31 or "
				 "2030-01-31T14:05:00Z, from 1970 to 2200",
				 text);
	*unix_ns = g_date_time_to_unix(time) * SECOND + g_date_time_get_microsecond(time) * US;
	return 0;
}

struct words format_number(double value)
{
	struct words out;
	int decimals = value == 0 ? 0 : 2 - (int)floor(log10(fabs(value) * 1.0005));

	if (decimals > 9 || decimals < -12)
		g_snprintf(out.text, sizeof(out.text), "%.2e", value);
	else
		g_snprintf(out.text, sizeof(out.text), "%.*f",
			   decimals > 5 ? decimals - 1 : CLAMP(decimals, 0, 4), value);
	return out;
}

struct words format_duration(double ns)
{
	static const struct unit steps[] = { { "d", DAY },    { "h", HOUR }, { "m", MINUTE },
					     { "s", SECOND }, { "ms", MS },  { "us", US },
					     { "ns", 1 } };
	const struct unit *u = steps;
	struct words out;

	while (u->scale > 1 && ns < u->scale * 0.9995)
		u++;
	g_snprintf(out.text, sizeof(out.text), ns / DAY < 999 ? "%.3g%s" : "%.0f%s", ns / u->scale,
		   u->name);
	return out;
}

struct words format_time(int64_t unix_ns)
{
	g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(unix_ns / SECOND);
	g_autoptr(GDateTime) exact = g_date_time_add(second, unix_ns % SECOND / US);
	g_autofree char *text = g_date_time_format_iso8601(exact);
	struct words out;

	g_strlcpy(out.text, text, sizeof(out.text));
	return out;
}
