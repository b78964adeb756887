#include "agent/process/procfs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/process/mappings.h"
#include "base/array.h"
#include "base/clock.h"

/* The content of /proc/PID/name, or NULL. */
static char *procfs_read(uint32_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_steal_pointer(&text) : NULL;
}

bool procfs_exists(uint32_t pid)
{
	/* A tenth of the cost of looking in /proc. */
	return getpgid((pid_t)pid) >= 0 || errno != ESRCH;
}

static uint32_t status_number(uint32_t pid, const char *field)
{
	g_autofree char *status = procfs_read(pid, "status");
	const char *line = status ? strstr(status, field) : NULL;

	return line ? (uint32_t)strtoul(line + strlen(field), NULL, 10) : 0;
}

uint32_t procfs_process_of(uint32_t tid)
{
	return status_number(tid, "\nTgid:");
}

static GArray *numbers_in(const char *path)
{
	g_autoptr(GDir) proc = g_dir_open(path, 0, NULL);
	GArray *pids = ARRAY_OF(uint32_t);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		uint32_t pid = (uint32_t)strtoul(name, NULL, 10);

		if (pid)
			g_array_append_val(pids, pid);
	}
	return pids;
}

GArray *procfs_family(uint32_t root)
{
	g_autoptr(GArray) pids = numbers_in("/proc");
	g_autofree uint32_t *parents = g_new(uint32_t, pids->len + 1);
	GArray *family = g_array_append_val(ARRAY_OF(uint32_t), root);

	for (guint i = 0; i < pids->len; i++)
		parents[i] = status_number(g_array_index(pids, uint32_t, i), "\nPPid:");
	for (guint next = 0; next < family->len; next++) {
		for (guint i = 0; i < pids->len; i++) {
			if (parents[i] == g_array_index(family, uint32_t, next)) {
				g_array_append_val(family, g_array_index(pids, uint32_t, i));
				parents[i] = 0;
			}
		}
	}
	return family;
}

bool procfs_program(uint32_t pid, struct program *out)
{
	enum {
		STATE = 3,
		PARENT = 4,
		STARTED = 22,
		START_STACK = 28
	};
	g_autofree char *text = procfs_read(pid, "stat");
	const char *after_command = text ? strrchr(text, ')') : NULL;
	g_auto(GStrv) fields = g_strsplit(after_command ? after_command + 2 : "", " ", -1);

	if (g_strv_length(fields) <= START_STACK - STATE)
		return false;
	*out = (struct program){ (uint32_t)strtoul(fields[PARENT - STATE], NULL, 10),
				 strtoull(fields[STARTED - STATE], NULL, 10),
				 strtoull(fields[START_STACK - STATE], NULL, 10) };
	return true;
}

bool procfs_started_at(uint32_t pid, uint64_t started_ns)
{
	struct program now;

	return procfs_program(pid, &now) &&
	       now.started_ticks == started_ns / (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
}

/* "55d0c0a00000-55d0c0a21000 r-xp 00002000 fe:00 1234    /usr/bin/a b" */
static bool parse_mapping(const char *line, struct change *c, bool *executable)
{
	char *p;

	c->start = strtoull(line, &p, 16);
	if (*p != '-')
		return false;
	c->end = strtoull(p + 1, &p, 16);
	if (strnlen(p, 6) < 6)
		return false;
	*executable = p[3] == 'x';
	c->offset = strtoull(p + 5, &p, 16);

	unsigned int major = (unsigned int)strtoul(p, &p, 16);
	if (*p != ':')
		return false;
	c->device = makedev(major, (unsigned int)strtoul(p + 1, &p, 16));
	c->inode = strtoull(p, &p, 10);
	c->name = p + strspn(p, " ");
	return true;
}

/* Code that a loader has moved to huge pages lies in a gap among its file's other mappings. */
static const struct change *file_beside(const struct change *before, const struct change *c,
					const struct change *after)
{
	if (before->end == c->start && *before->name == '/' && before->inode != c->inode)
		return before;
	return after->start == c->end && *after->name == '/' && after->inode != c->inode &&
			       after->offset >= c->end - c->start
		       ? after
		       : NULL;
}

void procfs_parse_maps(char *text, struct change c, change_fn *fn, void *ctx)
{
	struct change before = { .name = "" }, after;
	bool executable = false, next_executable = false;

	c.kind = CHANGE_MAP;
	c.name = "";
	for (bool more = true; more; before = c, c = after, executable = next_executable) {
		const char *line = strsep(&text, "\n");

		after = c;
		more = line && parse_mapping(line, &after, &next_executable);
		if (!executable)
			continue;

		const struct change *file =
			could_be_copy(c.name) ? file_beside(&before, &c, &after) : NULL;
		if (file) {
			struct change under = *file;

			under.offset += c.start - file->start;
			under.start = c.start;
			under.end = c.end;
			fn(ctx, &under);
		}
		fn(ctx, &c);
	}
}

/* A thread that has exited shows none, and the first may have, while the others go on. */
static char *read_maps(uint32_t pid)
{
	g_autofree char *tasks = g_strdup_printf("/proc/%u/task", pid);
	char *maps = procfs_read(pid, "maps");
	g_autoptr(GArray) tids = maps && !*maps ? numbers_in(tasks) : NULL;

	if (!tids || tids->len < 2)
		return maps;
	g_free(maps);
	return procfs_read(g_array_index(tids, uint32_t, 1), "maps");
}

void procfs_scan_one(uint32_t pid, change_fn *fn, void *ctx)
{
	struct change c = { .kind = CHANGE_FOUND, .time_ns = monotonic_ns(), .pid = pid };
	g_autofree char *command = procfs_read(pid, "comm");
	g_autofree char *maps = read_maps(pid);
	struct program program;

	if (!command || !procfs_program(pid, &program))
		return;
	c.name = g_strchomp(command);
	c.parent = program.parent;
	fn(ctx, &c);
	procfs_parse_maps(maps, c, fn, ctx);
}

void procfs_scan(change_fn *fn, void *ctx)
{
	g_autoptr(GArray) pids = numbers_in("/proc");

	ARRAY_EACH(const uint32_t, pid, pids)
		procfs_scan_one(*pid, fn, ctx);
}
