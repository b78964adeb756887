#include "settings/calibration.h"

#include "base/fields.h"
#include "settings/perf_json.h"

#define MAX_NAME_BYTES 256
#define MAX_CYCLES 1e9
#define EXAMPLE "{\"Data\": {\"EVENT\": {\"MIN\": 0, \"MAX\": 90, \"MEAN\": 5.1}}}"

/* Intel's own files quote some of their numbers. NAN if it is none. */
static double amount_at(const json_t *object, const char *key)
{
	const json_t *value = member_in_any_case(object, key);
	static const struct unit bare[] = { { "", 1 }, { 0 } };
	double amount = json_number_value(value);
	struct error unused;

	if (!json_is_number(value) &&
	    parse_quantity(text_of(value), bare, "", &amount, NULL, &unused) < 0)
		return NAN;
	return amount >= 0 && amount <= MAX_CYCLES ? amount : NAN;
}

static int read_entry(const char *event, const json_t *entry, json_t *data, struct error *err)
{
	static const char *const keys[] = { "MIN", "MAX", "MEAN" };
	json_auto_t *clean = json_object();

	if (!*event || strlen(event) > MAX_NAME_BYTES)
		return error_set(err, -EINVAL, "a name has 1 to %d bytes", MAX_NAME_BYTES);
	if (member_in_any_case(data, event))
		return error_set(err, -EINVAL, "it is there twice; keep one");
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		bool is_mean = i + 1 == G_N_ELEMENTS(keys);

		if (!is_mean && !member_in_any_case(entry, keys[i]))
			continue;
		if (isnan(amount_at(entry, keys[i])))
			return error_set(err, -EINVAL, "its %s is not a number of cycles, like 5.1",
					 keys[i]);
		json_object_set_new(clean, keys[i], json_real(amount_at(entry, keys[i])));
	}
	if (amount_at(clean, "MEAN") < amount_at(clean, "MIN") ||
	    amount_at(clean, "MEAN") > amount_at(clean, "MAX"))
		return error_set(err, -EINVAL, "its MEAN is not between its MIN and MAX");
	json_object_set(data, event, clean);
	return 0;
}

/* Only Intel's CPUs time retirement, so the format names no maker. */
static json_t *cpu_of(const json_t *platform)
{
	double family = amount_at(platform, "CPU family"), model = amount_at(platform, "Model");

	return isnan(family + model) ? NULL
				     : json_sprintf("GenuineIntel-%u-%X", (unsigned int)family,
						    (unsigned int)model);
}

int calibration_read(const char *path, json_t **sheet, json_t **data, struct error *err)
{
	json_auto_t *root = NULL, *clean = json_object(), *means = json_object();
	g_autofree char *name = g_path_get_basename(path);
	int rc = perf_json_load(path, JSON_REJECT_DUPLICATES, &root, err);
	json_t *entries = member_in_any_case(root, "Data"), *entry;
	const char *event;

	if (rc < 0)
		return rc;
	if (json_object_size(entries) == 0)
		return error_set(err, -EINVAL, "%s has no latencies; expected JSON like " EXAMPLE,
				 path);
	if (json_object_size(entries) > CALIBRATION_MAX_EVENTS)
		return error_set(err, -EINVAL, "%s passes the limit of %d events", path,
				 CALIBRATION_MAX_EVENTS);
	json_object_foreach(entries, event, entry) {
		if (read_entry(event, entry, clean, err) < 0)
			return error_wrap(err, -EINVAL, "%s: %.80s", path, event);
		json_object_set(means, event,
				json_object_get(json_object_get(clean, event), "MEAN"));
	}
	*sheet = json_pack("{so so* sO}", "file", json_any_text(name), "cpu",
			   cpu_of(member_in_any_case(root, "Platform")), "means", means);
	if (data)
		*data = json_incref(clean);
	return 0;
}

void calibration_put(json_t *data, const char *event, double least, double most, double mean)
{
	json_auto_t *entry = json_pack("{sI sI sf}", "MIN", (json_int_t)least, "MAX",
				       (json_int_t)most, "MEAN", mean);

	if (json_object_update(member_in_any_case(data, event), entry) < 0)
		json_object_set(data, event, entry);
}

char *calibration_text(json_t *data, const char *cpuid, const char *model)
{
	static const char *const keys[] = { "CPU family", "Model", "Stepping" };
	g_auto(GStrv) parts = g_strsplit(cpuid, "-", -1);
	json_auto_t *platform = json_pack("{ss*}", "Model name", model);
	json_auto_t *root = json_pack("{sO sO}", "Platform", platform, "Data", data);

	/* A cpuid has its family in decimal, and the rest in hexadecimal. */
	for (guint i = 0; i < G_N_ELEMENTS(keys) && i + 1 < g_strv_length(parts); i++)
		json_object_set_new(platform, keys[i],
				    json_sprintf("%u", (guint)g_ascii_strtoull(parts[i + 1], NULL,
									       i ? 16 : 10)));

	g_autofree char *text = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(10));

	return g_strconcat(text, "\n", NULL);
}
