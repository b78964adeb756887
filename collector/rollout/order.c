#include "collector/rollout/order.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/labels.h"
#include "base/text.h"

#define USUAL_CANARY "10%"
#define USUAL_BAKE "10m"
#define USUAL_MAX_OVERHEAD "0.5%"
#define MAX_STAGES 10

const struct flag order_flags[] = {
	{ "label", 0, "K=V", "only hosts where this holds; also K!=V, K=~REGEX; may be repeated" },
	{ "host", 0, "NAME", "only this host; may be repeated" },
	{ "canary", 0, "SIZES", "try it first on 10% or on 3 hosts, or in stages: 1%,10%,50%" },
	{ "bake", 0, "TIME", "how long to watch each stage (" USUAL_BAKE ")" },
	{ "max-overhead", 0, "PERCENT", "roll back above this (" USUAL_MAX_OVERHEAD ")" },
	{ "for", 0, "TIME", "a burst, which ends by itself" },
	{ "dry-run", 0, NULL, "check it, and show what it would change and where" },
	{ 0 },
};

static char *test_of_hosts(const GArray *params)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autoptr(GString) pattern = g_string_new(NULL);

	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "host") == 0 &&
		    !g_ptr_array_find_with_equal_func(names, p->value, g_str_equal, NULL))
			g_ptr_array_add(names, (void *)p->value);
	}
	g_ptr_array_sort(names, text_order);
	for (guint i = 0; i < names->len; i++) {
		g_autofree char *escaped = g_regex_escape_string(names->pdata[i], -1);

		g_string_append_printf(pattern, "%s%s", i ? "|" : "", escaped);
	}
	if (names->len == 1 && *(char *)names->pdata[0] != '~')
		return g_strconcat("host=", names->pdata[0], NULL);
	return names->len ? g_strconcat("host=~", pattern->str, NULL) : NULL;
}

static int add_test(GPtrArray *tests, const char *text, struct error *err)
{
	struct label_test test;

	if (label_test_parse(text, &test, err) < 0)
		return error_wrap(err, -EINVAL, "label");
	g_ptr_array_add(tests, g_strconcat(test.name,
					   test.regex     ? test.negated ? "!~" : "=~"
					   : test.negated ? "!="
							  : "=",
					   test.value, NULL));
	label_test_clear(&test);
	return 0;
}

/* In one spelling and order, since a version replaces the one with the same selector. */
static int read_selector(const GArray *params, json_t *selector, struct error *err)
{
	g_autoptr(GPtrArray) tests = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *hosts = test_of_hosts(params);

	if (hosts && add_test(tests, hosts, err) < 0)
		return -EINVAL;
	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "host") == 0 && !*p->value)
			return error_set(err, -EINVAL, "host: the name is empty");
		if (strcmp(p->name, "label") == 0 && add_test(tests, p->value, err) < 0)
			return -EINVAL;
	}
	g_ptr_array_sort(tests, text_order);
	for (guint i = 0; i < tests->len; i++)
		if (!has_text(selector, tests->pdata[i]))
			json_array_append_new(selector, json_string(tests->pdata[i]));
	return 0;
}

static int read_stages(const char *text, json_t *stages, struct error *err)
{
	static const struct unit units[] = {
		{ "%", 1 }, { "", 1 }, { "host", 1 }, { "hosts", 1 }, { 0 }
	};
	g_auto(GStrv) sizes = text_list(text);
	double last_percent = 0, last_hosts = 0;

	if (!*sizes || g_strv_length(sizes) > MAX_STAGES)
		return error_set(err, -EINVAL, "list 1 to %d stages, like 1%%,10%%,50%%",
				 MAX_STAGES);
	for (char **size = sizes; *size; size++) {
		const struct unit *unit;
		double amount;

		if (parse_quantity(*size, units, "10% or 3", &amount, &unit, err) < 0)
			return -EINVAL;

		bool is_percent = unit == units;
		double *last = is_percent ? &last_percent : &last_hosts;

		if (amount <= 0 ||
		    (is_percent ? amount > 100 : amount != floor(amount) || amount > 1e6))
			return error_set(
				err, -EINVAL,
				"'%s' is neither a share up to 100%% nor a number of hosts", *size);
		if (amount <= *last)
			return error_set(err, -EINVAL,
					 "each stage must be larger than the one before");
		*last = amount;
		json_array_append_new(stages,
				      is_percent ? json_pack("{sf}", "percent", amount)
						 : json_pack("{sI}", "hosts", (json_int_t)amount));
	}
	return 0;
}

static int read_seconds(const char *name, const char *text, double *seconds, struct error *err)
{
	int64_t ns;

	if (parse_duration(text, &ns, err) < 0)
		return error_wrap(err, -EINVAL, "%s", name);
	*seconds = (double)ns / SECOND;
	return ns < SECOND || ns > DAY ? error_set(err, -EINVAL, "%s: choose from 1s to 24h", name)
				       : 0;
}

static int read_plan(const GArray *params, json_t *order, struct error *err)
{
	static const struct unit percent[] = { { "%", 1 }, { 0 } };
	const char *canary = params_get(params, "canary"), *bake = params_get(params, "bake");
	const char *most = params_get(params, "max-overhead");
	json_auto_t *stages = json_array();
	double seconds, limit;

	if (!canary && !bake && !most)
		return 0;
	if (params_get(params, "for"))
		return error_set(
			err, -EINVAL,
			"a burst has no canaries; choose its hosts with --host or --label");
	if (read_stages(canary ? canary : USUAL_CANARY, stages, err) < 0)
		return error_wrap(err, -EINVAL, "canary");
	if (read_seconds("bake", bake ? bake : USUAL_BAKE, &seconds, err) < 0)
		return -EINVAL;
	if (parse_quantity(most ? most : USUAL_MAX_OVERHEAD, percent, "0.5%", &limit, NULL, err) <
	    0)
		return error_wrap(err, -EINVAL, "max-overhead");
	if (limit <= 0 || limit > 100)
		return error_set(err, -EINVAL, "max-overhead: choose over 0%% and up to 100%%");
	json_object_set_new(order, "plan",
			    json_pack("{sO sf sf}", "stages", stages, "bake_seconds", seconds,
				      "max_overhead_percent", limit));
	return 0;
}

int order_read(const GArray *params, json_t **out, struct error *err)
{
	json_auto_t *order = json_pack("{s[] sn sn}", "selector", "plan", "for_seconds");
	const char *burst = params_get(params, "for");
	double seconds = 0;

	ARRAY_EACH(const struct param, p, params) {
		if (!g_utf8_validate(p->value, -1, NULL))
			return error_set(err, -EINVAL, "%s: the value is not UTF-8", p->name);
	}
	if (read_selector(params, json_object_get(order, "selector"), err) < 0 ||
	    read_plan(params, order, err) < 0 ||
	    (burst && read_seconds("for", burst, &seconds, err) < 0))
		return -EINVAL;
	if (burst)
		json_object_set_new(order, "for_seconds", json_real(seconds));
	*out = json_incref(order);
	return 0;
}
