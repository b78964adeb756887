/* What a process's cgroups say about who it works for. */
#pragma once

#define CONTAINER_ID_LEN 12

struct cgroup_labels {
	char unit[256];                       /* a systemd service without ".service", or "" */
	char container[CONTAINER_ID_LEN + 1]; /* the short form of its ID, or "" */
};

/* Takes the content of /proc/PID/cgroup, for cgroup v1, v2 or both. */
struct cgroup_labels cgroup_parse(const char *text);
