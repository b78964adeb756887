#include "agent/loader.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/labels/filter.h"
#include "base/array.h"

#define HOST_PID_NAMESPACE 0xEFFFFFFCU

static int print_if_asked(enum libbpf_print_level level, const char *fmt, va_list args)
{
	return g_getenv("SACCADE_BPF_LOG") && level != LIBBPF_DEBUG ? vfprintf(stderr, fmt, args)
								    : 0;
}

void loader_start(void)
{
	libbpf_set_strict_mode(LIBBPF_STRICT_ALL);
	libbpf_set_print(print_if_asked);
}

int loader_pid_namespace(uint32_t *inode, struct error *err)
{
	struct stat st;

	if (stat("/proc/self/ns/pid", &st) < 0)
		return error_set(err, -ENOENT, "cannot read /proc/self; mount procfs at /proc");
	*inode = st.st_ino == HOST_PID_NAMESPACE ? 0 : (uint32_t)st.st_ino;
	return 0;
}

/* The map gives only the longest match, so each path stands for the rules above it too. */
int loader_put_rules(const struct bpf_map *map, const struct settings *settings, struct error *err)
{
	ARRAY_EACH(const struct rule, rule, settings->rules) {
		if (!rule->path)
			continue;

		struct path_key key = { (uint32_t)strlen(rule->path) * CHAR_BIT };
		uint32_t matches = filter_match_path(settings, rule->path);

		_Static_assert(sizeof(key.path) == SETTINGS_MAX_PATH_BYTES, "a rule fits its key");
		memcpy(key.path, rule->path, key.bits / CHAR_BIT);
		if (bpf_map_update_elem(bpf_map__fd(map), &key, &matches, BPF_ANY) < 0)
			return error_sys(err, "give the kernel the rule for %s", rule->path);
	}
	return 0;
}
