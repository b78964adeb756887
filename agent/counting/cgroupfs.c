#include "agent/counting/cgroupfs.h"

#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/infile.h"

struct mount {
	char *path;
	uint32_t hierarchy;
	char **options;
};

static void mount_clear(void *mount)
{
	g_free(((struct mount *)mount)->path);
	g_strfreev(((struct mount *)mount)->options);
}

/* A line of /proc/self/cgroup has a hierarchy's number, and the options that it is mounted with. */
static uint32_t number_of(char **options)
{
	g_autofree char *text = infile_value("/proc/self/cgroup");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit_set(*line, ":,", 3);

		if (fields[0] && fields[1] && g_strv_contains((const char **)options, fields[1]))
			return (uint32_t)strtoul(fields[0], NULL, 10);
	}
	return 0;
}

/* v2 comes first. */
static GArray *read_mounts(void)
{
	GArray *mounts = ARRAY_OF(struct mount);
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mntent entry;
	char line[2 * PATH_MAX];

	g_array_set_clear_func(mounts, mount_clear);
	while (table && getmntent_r(table, &entry, line, sizeof(line))) {
		bool is_v1 = strcmp(entry.mnt_type, "cgroup") == 0;

		if (!is_v1 && strcmp(entry.mnt_type, "cgroup2") != 0)
			continue;

		struct mount m = { g_strdup(entry.mnt_dir), 0,
				   g_strsplit(entry.mnt_opts, ",", -1) };

		m.hierarchy = is_v1 ? number_of(m.options) : 0;
		g_array_insert_val(mounts, is_v1 ? mounts->len : 0, m);
	}
	if (table)
		endmntent(table);
	return mounts;
}

static bool try_folder(const GArray *mounts, const char *path, struct cgroup_folder *out)
{
	struct stat folder, top;

	if (stat(path, &folder) < 0 || !S_ISDIR(folder.st_mode))
		return false;
	ARRAY_EACH(const struct mount, m, mounts) {
		if (stat(m->path, &top) == 0 && top.st_dev == folder.st_dev) {
			*out = (struct cgroup_folder){ NULL, realpath(path, NULL), folder.st_ino,
						       m->hierarchy };
			return out->path != NULL;
		}
	}
	return false;
}

int cgroupfs_find(const char *name, struct cgroup_folder *out, struct error *err)
{
	g_autoptr(GArray) mounts = read_mounts();
	bool found = *name && try_folder(mounts, name, out);

	for (guint i = 0; *name && !found && i < mounts->len; i++) {
		g_autofree char *path =
			g_build_filename(ARRAY_AT(mounts, struct mount, i)->path, name, NULL);

		found = try_folder(mounts, path, out);
	}
	if (!found)
		return error_set(
			err, -ENOENT,
			"there is no cgroup '%s'; name its folder, or its path as /proc/PID/cgroup has it",
			name);
	out->name = g_strdup(name);
	return 0;
}

bool cgroupfs_contains(const struct cgroup_folder *outer, const struct cgroup_folder *inner)
{
	return g_str_has_prefix(inner->path, outer->path) &&
	       strchr("/", inner->path[strlen(outer->path)]);
}

bool cgroupfs_still_exists(const struct cgroup_folder *c)
{
	struct stat folder;

	return stat(c->path, &folder) == 0 && folder.st_ino == c->id;
}

void cgroup_folder_clear(void *folder)
{
	g_free(((struct cgroup_folder *)folder)->name);
	free(((struct cgroup_folder *)folder)->path);
}

char *cgroupfs_mount(const char *controller)
{
	g_autoptr(GArray) mounts = read_mounts();

	ARRAY_EACH(const struct mount, m, mounts) {
		if (controller
			    ? m->hierarchy && g_strv_contains((const char **)m->options, controller)
			    : !m->hierarchy)
			return g_strdup(m->path);
	}
	return NULL;
}
