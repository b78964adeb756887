#include "agent/process/procfs.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

char *procfs_read(uint32_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_steal_pointer(&text) : NULL;
}

bool procfs_exists(uint32_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u", pid);

	return g_file_test(path, G_FILE_TEST_EXISTS);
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

/* "55d0c0a00000-55d0c0a21000 r-xp 00002000 fe:00 1234    /usr/bin/a b" */
bool procfs_parse_mapping(const char *line, struct change *c)
{
	char *p;

	c->kind = CHANGE_MAP;
	c->start = strtoull(line, &p, 16);
	if (*p != '-')
		return false;
	c->end = strtoull(p + 1, &p, 16);
	if (strnlen(p, 6) < 6 || p[3] != 'x')
		return false;
	c->offset = strtoull(p + 5, &p, 16);
	p = *p ? strchr(p + 1, ' ') : NULL;
	if (!p)
		return false;
	c->inode = strtoull(p, &p, 10);
	c->name = p + strspn(p, " ");
	return true;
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

static void scan_process(uint32_t pid, change_fn *fn, void *ctx)
{
	g_autofree char *command = procfs_read(pid, "comm");
	g_autofree char *maps = read_maps(pid);
	struct change c = { .kind = CHANGE_EXEC, .time_ns = monotonic_ns(), .pid = pid };

	if (!command)
		return;
	c.name = g_strchomp(command);
	fn(ctx, &c);
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		if (procfs_parse_mapping(line, &c))
			fn(ctx, &c);
}

void procfs_scan(change_fn *fn, void *ctx)
{
	g_autoptr(GArray) pids = numbers_in("/proc");

	ARRAY_EACH(const uint32_t, pid, pids)
		scan_process(*pid, fn, ctx);
}
