#include <string.h>

#include "collector/cluster/cluster.h"

#define MAX_NAME_BYTES 255

const struct flag cluster_flags[] = {
	{ "judge", 0, "NAME", "of several collectors on ClickHouse, the one that judges rollouts" },
	{ "name", 0, "NAME", "this collector's, for --judge (the host's name)" },
	{ 0 },
};

static bool is_name(const char *text)
{
	size_t len = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");

	return len > 0 && len <= MAX_NAME_BYTES && !text[len];
}

int cluster_options_read(const GArray *params, bool has_cluster, struct cluster_options *o,
			 struct error *err)
{
	const char *name = params_get(params, "name"), *judge = params_get(params, "judge");

	*o = (struct cluster_options){ name ? name : g_get_host_name(), judge };
	if (!has_cluster && (name || judge))
		return error_set(
			err, -EINVAL,
			"--judge and --name are for collectors that share a ClickHouse --store");
	if ((name && !is_name(name)) || (judge && !is_name(judge)))
		return error_set(
			err, -EINVAL,
			"--judge and --name take a collector's name, of letters, digits and "
			"- _ .; it is not its URL");
	return 0;
}

bool cluster_may_judge(const struct cluster_options *o)
{
	return !o->judge || g_ascii_strcasecmp(o->judge, o->name) == 0;
}
