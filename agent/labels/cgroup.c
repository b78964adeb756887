#include "agent/labels/cgroup.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define FULL_ID_LEN 64

/* "ID", "docker-ID.scope", "cri-containerd-ID.scope" and the like. */
static bool find_container(const char *name, struct cgroup_labels *out)
{
	const char *dash = strrchr(name, '-');
	const char *id = dash ? dash + 1 : name;

	if (strspn(id, "0123456789abcdef") != FULL_ID_LEN || strstr(name, "conmon"))
		return false;
	g_strlcpy(out->container, id, sizeof(out->container));
	return true;
}

/* The innermost unit decides. A scope is a login or a launched program, not a service. */
static void find_unit(char **names, guint n, struct cgroup_labels *out)
{
	while (n-- > 0 && !g_str_has_suffix(names[n], ".scope")) {
		if (!g_str_has_suffix(names[n], ".service"))
			continue;
		if (!g_str_has_prefix(names[n], "user@"))
			g_snprintf(out->unit, sizeof(out->unit), "%.*s",
				   (int)(strlen(names[n]) - strlen(".service")), names[n]);
		return;
	}
}

struct cgroup_labels cgroup_parse(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	struct cgroup_labels labels = { 0 };

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) names = g_strsplit(*line, "/", -1);
		guint n = g_strv_length(names);

		for (guint i = n; i > 0 && !*labels.container; i--)
			find_container(names[i - 1], &labels);
		/* Other hierarchies may stop short of the unit. */
		if (!*labels.unit &&
		    (g_str_has_prefix(*line, "0::") || strstr(*line, "name=systemd:")))
			find_unit(names, n, &labels);
	}
	return labels;
}
