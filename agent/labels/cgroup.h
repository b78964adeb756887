/* What a thread's cgroups say about who it works for. */
#pragma once

#include "base/labels.h"

#define POD_UID_LEN 36

/* Each is "" if there is none. */
struct cgroup_labels {
	char unit[256];                       /* a systemd service, without ".service" */
	char container[CONTAINER_ID_LEN + 1]; /* the short form of its ID */
	char pod[POD_UID_LEN + 1];
};

/* Takes the text of a struct membership_record. */
struct cgroup_labels cgroup_parse(const char *text);
/* From the same text: a new copy of the path in one enum hierarchy, or NULL. */
char *cgroup_path_in(const char *text, char hierarchy);
/* The container, or else the unit, or else "". */
const char *cgroup_service(const struct cgroup_labels *labels);
