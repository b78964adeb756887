#include "agent/pods/pod.h"

#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "settings/settings.h"

#define DIGEST_DIGITS 12
/* A CronJob numbers its jobs with the minutes since 1970. These are of 2017 and of 2055. */
#define FIRST_CRON_MINUTE 24700000
#define LAST_CRON_MINUTE 45000000

static char *label_at(const json_t *object, const char *key)
{
	return label_value_of(text_at(object, key), SIZE_MAX);
}

/* The API server only mirrors a static pod, under a UID of its own. */
const char *pod_uid(const json_t *object)
{
	const json_t *meta = json_object_get(object, "metadata");
	const char *mirrored =
		text_at(json_object_get(meta, "annotations"), "kubernetes.io/config.mirror");

	return *mirrored ? mirrored : text_at(meta, "uid");
}

static const json_t *controller_of(const json_t *meta)
{
	const json_t *owner;
	size_t i;

	json_array_foreach(json_object_get(meta, "ownerReferences"), i, owner) {
		if (flag_at(owner, "controller"))
			return owner;
	}
	return NULL;
}

/* The length of name without "-END", or 0 if it does not end so. */
static size_t length_before(const char *name, const char *end)
{
	g_autofree char *suffix = g_strconcat("-", end, NULL);

	return *end && g_str_has_suffix(name, suffix) ? strlen(name) - strlen(suffix) : 0;
}

static const char *cron_minute_in(const char *name)
{
	const char *dash = strrchr(name, '-');

	return dash && g_ascii_string_to_unsigned(dash + 1, 10, FIRST_CRON_MINUTE, LAST_CRON_MINUTE,
						  NULL, NULL)
		       ? dash + 1
		       : "";
}

/* Owners' owners follow from their names, so the agent needs no right to read them. */
static void find_workload(const json_t *object, struct pod *pod)
{
	const json_t *meta = json_object_get(object, "metadata"), *owner = controller_of(meta);
	const json_t *labels = json_object_get(meta, "labels");
	const char *kind = owner ? text_at(owner, "kind") : "Pod";
	const char *name = text_at(owner && strcmp(kind, "Node") != 0 ? owner : meta, "name");
	const struct {
		const char *owner, *end, *kind;
	} rules[] = {
		{ "ReplicaSet", text_at(labels, "pod-template-hash"), "Deployment" },
		{ "ReplicaSet", text_at(labels, "rollouts-pod-template-hash"), "Rollout" },
		{ "Job", cron_minute_in(name), "CronJob" },
		{ "Node", text_at(owner, "name"), "StaticPod" },
	};
	size_t len = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(rules) && !len; i++)
		if (strcmp(kind, rules[i].owner) == 0 && (len = length_before(name, rules[i].end)))
			kind = rules[i].kind;
	pod->workload = label_value_of(name, len ? len : SIZE_MAX);
	pod->workload_kind = label_value_of(kind, SIZE_MAX);
}

/* Of REGISTRY:PORT/PATH:TAG@ALGORITHM:DIGEST, where all but the path may be missing. */
static char *version_of(const char *image)
{
	const char *slash = strrchr(image, '/'), *name = slash ? slash + 1 : image;
	const char *mark = name + strcspn(name, ":@");

	if (*mark == ':')
		return label_value_of(mark + 1, strcspn(mark + 1, "@"));
	if (*mark == '@' && (mark = strchr(mark, ':')))
		return label_value_of(mark + 1, DIGEST_DIGITS);
	return g_strdup(*image ? "latest" : "");
}

static const char *image_of(const json_t *specs, const char *name)
{
	const json_t *spec;
	size_t i;

	json_array_foreach(specs, i, spec) {
		if (strcmp(text_at(spec, "name"), name) == 0)
			return text_at(spec, "image");
	}
	return "";
}

/* An image may be changed in place, while the container of the old one still runs. */
static void add_container(struct pod *pod, const struct pod *before, const char *url,
			  const json_t *status, const char *image)
{
	const char *id = strstr(url, "://");
	struct pod_container c;

	if (!id)
		return;
	g_strlcpy(c.id, id + strlen("://"), sizeof(c.id));

	const struct pod_container *known = before ? pod_container(before, c.id) : NULL;

	c.name = label_at(status, "name");
	c.version = known ? g_strdup(known->version) : version_of(image);
	g_array_append_val(pod->containers, c);
}

static void find_containers(const json_t *object, const struct pod *before, struct pod *pod)
{
	static const char *const lists[][2] = {
		{ "containers", "containerStatuses" },
		{ "initContainers", "initContainerStatuses" },
		{ "ephemeralContainers", "ephemeralContainerStatuses" },
	};
	const json_t *status;
	size_t i;

	for (size_t l = 0; l < G_N_ELEMENTS(lists); l++) {
		const json_t *specs = json_object_get(json_object_get(object, "spec"), lists[l][0]);
		const json_t *all = json_object_get(json_object_get(object, "status"), lists[l][1]);

		json_array_foreach(all, i, status) {
			const json_t *last =
				json_object_get(json_object_get(status, "lastState"), "terminated");

			add_container(pod, before, text_at(status, "containerID"), status,
				      image_of(specs, text_at(status, "name")));
			add_container(pod, before, text_at(last, "containerID"), status, "");
		}
	}
}

static void clear_container(void *container)
{
	g_free(((struct pod_container *)container)->name);
	g_free(((struct pod_container *)container)->version);
}

struct pod *pod_parse(const json_t *object, const GArray *wanted, const struct pod *before)
{
	const json_t *meta = json_object_get(object, "metadata");
	struct pod *pod = g_atomic_rc_box_new0(struct pod);

	g_strlcpy(pod->uid, pod_uid(object), sizeof(pod->uid));
	pod->name = label_at(meta, "name");
	pod->space = label_at(meta, "namespace");
	find_workload(object, pod);
	pod->chosen = g_new0(char *, wanted->len + 1);
	for (guint i = 0; i < wanted->len; i++)
		pod->chosen[i] = label_at(json_object_get(meta, "labels"),
					  ARRAY_AT(wanted, struct env_label, i)->variable);
	pod->containers = ARRAY_OF(struct pod_container);
	g_array_set_clear_func(pod->containers, clear_container);
	find_containers(object, before, pod);
	return pod;
}

const struct pod_container *pod_container(const struct pod *pod, const char *id)
{
	ARRAY_EACH(const struct pod_container, c, pod->containers) {
		if (*id && strcmp(c->id, id) == 0)
			return c;
	}
	return NULL;
}

struct pod *pod_ref(struct pod *pod)
{
	return g_atomic_rc_box_acquire(pod);
}

static void clear_pod(void *box)
{
	struct pod *pod = box;

	g_free(pod->name);
	g_free(pod->space);
	g_free(pod->workload);
	g_free(pod->workload_kind);
	g_strfreev(pod->chosen);
	g_array_unref(pod->containers);
}

void pod_unref(struct pod *pod)
{
	if (pod)
		g_atomic_rc_box_release_full(pod, clear_pod);
}
