/* What loading any of the BPF objects takes. */
#pragma once

#include <bpf/libbpf.h>

#include "settings/settings.h"

/* Before the first call of libbpf. */
void loader_start(void);
/* The inode of this process's PID namespace; 0 for the host's own. */
int loader_pid_namespace(uint32_t *inode, struct error *err);
/* Fills the map `path_rules` of bpf/membership.bpf.h. */
int loader_put_rules(const struct bpf_map *map, const struct settings *settings, struct error *err);
