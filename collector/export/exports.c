#include "collector/export/exports.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "collector/export/census.h"
#include "collector/export/functions.h"
#include "collector/export/pyroscope.h"
#include "collector/export/services.h"
#include "collector/names/download.h"

#define USUAL_SERVICES 50
#define USUAL_FUNCTIONS 20
#define MOST_PLACES 1000
#define MOST_PINS 200
#define MOST_SERIES 20000

const struct flag export_flags[] = {
	{ "metrics-services", 0, "N",
	  "the services that /metrics names (" G_STRINGIFY(USUAL_SERVICES) ")" },
	{ "metrics-functions", 0, "N",
	  "the functions that it names in each (" G_STRINGIFY(USUAL_FUNCTIONS) ")" },
	{ "pin-function", 0, "NAME", "always name this function there; may be repeated" },
	{ "pyroscope", 0, "URL", "experimental: forward profiles to this Pyroscope server" },
	{ "pyroscope-tenant", 0, "ID", "its tenant" },
	{ "pyroscope-token-file", 0, "FILE", "its bearer token or, with a user, the password" },
	{ "pyroscope-user", 0, "NAME", "the user for its basic authentication" },
	{ "pyroscope-ca-file", 0, "FILE", "the authorities to trust for it" },
	{ 0 },
};

struct exports {
	struct functions *functions;
	struct services *services;
	struct census *census;
	struct courier *courier; /* or NULL */
};

static int read_places(const GArray *params, const char *name, unsigned int *places,
		       struct error *err)
{
	int64_t number = *places;
	int rc = params_integer(params, "--", name, 0, MOST_PLACES, &number, err);

	*places = (unsigned int)number;
	return rc;
}

static int read_pyroscope(const GArray *params, struct courier_opts *o, struct error *err)
{
	*o = (struct courier_opts){ params_get(params, "pyroscope"),
				    params_get(params, "pyroscope-tenant"),
				    params_get(params, "pyroscope-user"),
				    params_get(params, "pyroscope-token-file"),
				    params_get(params, "pyroscope-ca-file") };
	if (!o->url && (o->tenant || o->user || o->token_file || o->ca_file))
		return error_set(err, -EINVAL, "the --pyroscope flags need --pyroscope URL");
	if (o->url && download_check_url(o->url, "http://pyroscope:4040", err) < 0)
		return error_wrap(err, -EINVAL, "--pyroscope");
	if (o->user && !o->token_file)
		return error_set(err, -EINVAL,
				 "--pyroscope-user needs its password in --pyroscope-token-file");
	if (o->tenant &&
	    (!*o->tenant ||
	     o->tenant[strspn(o->tenant, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!-_.*'()")]))
		return error_set(err, -EINVAL,
				 "--pyroscope-tenant: use letters, digits and ! - _ . * ' ( )");
	return 0;
}

int export_opts_read(const GArray *params, struct export_opts *opts, struct error *err)
{
	struct accounts_opts *places = &opts->places;

	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "pin-function") != 0)
			continue;
		if (!*p->value || opts->pins->len == MOST_PINS)
			return error_set(err, -EINVAL,
					 "--pin-function: name one function each time, up to %d",
					 MOST_PINS);
		g_ptr_array_add(opts->pins, (void *)p->value);
	}
	g_ptr_array_add(opts->pins, NULL);
	*places = (struct accounts_opts){ USUAL_SERVICES, USUAL_FUNCTIONS };
	if (read_places(params, "metrics-services", &places->services, err) < 0 ||
	    read_places(params, "metrics-functions", &places->functions, err) < 0)
		return -EINVAL;
	if (places->services * places->functions > MOST_SERIES)
		return error_set(err, -EINVAL,
				 "--metrics-services times --metrics-functions may be %d at most",
				 MOST_SERIES);
	return read_pyroscope(params, &opts->pyroscope, err);
}

int exports_start(const struct export_opts *opts, struct exports **out, struct error *err)
{
	struct courier *courier = NULL;
	int rc = opts->pyroscope.url ? courier_start(&opts->pyroscope, &courier, err) : 0;

	if (rc < 0)
		return rc;
	*out = g_new(struct exports, 1);
	**out = (struct exports){ functions_new(opts->places,
						(const char *const *)opts->pins->pdata),
				  services_new(opts->places.services), census_new(), courier };
	return 0;
}

void exports_add(struct exports *e, const struct batch *b, const struct index_source *indexes)
{
	g_autoptr(Reading) reading = reading_new(b, indexes);

	functions_add(e->functions, reading, monotonic_ns());
	services_add(e->services, reading, monotonic_ns());
	census_add(e->census, b, monotonic_ns());
	if (e->courier)
		pyroscope_pack(reading, courier_take, e->courier);
}

void exports_describe(struct exports *e, struct store *store, bool is_scrape, GString *out)
{
	if (e->courier)
		courier_describe(e->courier, out);
	census_describe(e->census, store, monotonic_ns(), out);
	services_describe(e->services, monotonic_ns(), is_scrape, out);
	functions_describe(e->functions, monotonic_ns(), is_scrape, out);
}

void exports_stop(struct exports *e)
{
	if (e->courier)
		courier_stop(e->courier);
	census_free(e->census);
	services_free(e->services);
	functions_free(e->functions);
	g_free(e);
}
