#include "agent/labels/cgroup.h"

#include <string.h>

#include "bpf/shared.h"

#define STATIC_POD_UID_LEN 32

/* "ID", "docker-ID.scope", "libpod-payload-ID", "POD.slice:cri-containerd:ID" and the like. */
static const char *container_in(const char *name, const char *parent)
{
	size_t len = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);

	if (len < CONTAINER_FULL_ID_LEN || strstr(name, "conmon-"))
		return NULL;

	const char *id = name + len - CONTAINER_FULL_ID_LEN;
	if (strspn(id, HEX_DIGITS) != CONTAINER_FULL_ID_LEN)
		return NULL;
	/* There, Podman gives a bare ID to a pod, which also holds conmon. */
	if (id == name)
		return strcmp(parent, "libpod_parent") == 0 ? NULL : id;
	return id[-1] == '-' || id[-1] == ':' ? id : NULL;
}

static bool is_uuid(const char *text)
{
	g_autofree char *dashed = g_strdelimit(g_strndup(text, POD_UID_LEN), "_", '-');

	return g_uuid_string_is_valid(dashed);
}

/* "podUID", or "kubepods-burstable-podUID.slice" with _ for each dash. A static pod's has none. */
static void find_pod(const char *name, struct cgroup_labels *out)
{
	const char *inside = strstr(name, "-pod");
	const char *uid = g_str_has_prefix(name, "pod") ? name + strlen("pod")
			  : inside                      ? inside + strlen("-pod")
							: "";
	size_t len = strspn(uid, HEX_DIGITS "-_");

	if (uid[len] && !g_str_has_prefix(uid + len, ".slice"))
		return;
	if ((len == POD_UID_LEN && is_uuid(uid)) ||
	    (len == STATIC_POD_UID_LEN && strspn(uid, HEX_DIGITS) == len)) {
		g_strlcpy(out->pod, uid, len + 1);
		g_strdelimit(out->pod, "_", '-');
	}
}

/* A scope is a login or a launched program, not a service. */
static void find_unit(const char *name, struct cgroup_labels *out)
{
	/* systemd puts this before a name that could be one of the kernel's files. */
	name += *name == '_';
	if (g_str_has_suffix(name, ".scope") || g_str_has_prefix(name, "user@"))
		*out->unit = 0;
	else if (g_str_has_suffix(name, ".service"))
		g_snprintf(out->unit, sizeof(out->unit), "%.*s",
			   (int)(strlen(name) - strlen(".service")), name);
}

/* The innermost of each kind decides. Returns how many containers the path is inside. */
static int parse_path(const char *path, struct cgroup_labels *out)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	const char *parent = "";
	int containers = 0;

	for (char **name = names; *name; parent = *name++) {
		const char *id = container_in(*name, parent);

		if (id) {
			g_strlcpy(out->container, id, sizeof(out->container));
			containers++;
		}
		find_pod(*name, out);
		find_unit(*name, out);
	}
	return containers;
}

struct cgroup_labels cgroup_parse(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	struct cgroup_labels labels = { 0 };
	int deepest = 0;

	for (char **line = lines; *line && **line; line++) {
		struct cgroup_labels found = { 0 };
		int depth = parse_path(*line + 1, &found);

		/* A runtime inside a container may leave some hierarchies alone. */
		if (depth > deepest)
			memcpy(labels.container, found.container, sizeof(labels.container));
		if (*found.pod && (depth > deepest || !*labels.pod))
			memcpy(labels.pod, found.pod, sizeof(labels.pod));
		deepest = MAX(deepest, depth);
		/* A controller's hierarchy may stop short of the unit. */
		if (*found.unit &&
		    (**line == HIERARCHY_SYSTEMD || (**line == HIERARCHY_UNIFIED && !*labels.unit)))
			memcpy(labels.unit, found.unit, sizeof(labels.unit));
	}
	return labels;
}

char *cgroup_path_in(const char *text, char hierarchy)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (char **line = lines; *line; line++)
		if (**line == hierarchy)
			return g_strdup(*line + 1);
	return NULL;
}

const char *cgroup_service(const struct cgroup_labels *labels)
{
	return *labels->container ? labels->container : labels->unit;
}
