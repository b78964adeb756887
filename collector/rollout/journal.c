#include "collector/rollout/journal.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/json_file.h"

#define FORMAT 1

static char *path_of(const char *dir, int64_t number)
{
	return g_strdup_printf("%s/%06" PRId64 ".json", dir, number);
}

json_t *journal_record(const struct version *v)
{
	json_object_set_new(v->record, "format", json_integer(FORMAT));
	return v->record;
}

int journal_read(json_t *record, struct instant now, struct version **out, struct error *err)
{
	return integer_at(record, "format") == FORMAT
		       ? version_read(record, now, out, err)
		       : error_set(err, -EBADMSG, "it is damaged, or from a later release");
}

static int load_one(const char *dir, int64_t number, struct instant now, struct versions *versions,
		    struct error *err)
{
	g_autofree char *path = path_of(dir, number);
	json_auto_t *record = NULL;
	struct version *v;

	if (json_file_read(path, &record, err) < 0)
		return -EIO;
	if (integer_at(record, "format") != FORMAT || integer_at(record, "version") != number)
		return error_set(err, -EBADMSG, "%s is damaged, or from a later release", path);
	if (version_read(record, now, &v, err) < 0)
		return error_wrap(err, -EBADMSG, "%s", path);
	versions_add(versions, v);
	return 0;
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int journal_load(const char *dir, struct instant now, struct versions *versions, struct error *err)
{
	g_autoptr(GArray) numbers = ARRAY_OF(int64_t);
	g_autoptr(GDir) list =
		mkdir(dir, 0700) == 0 || errno == EEXIST ? g_dir_open(dir, 0, NULL) : NULL;

	if (!list)
		return error_sys(err, "cannot open %s", dir);
	for (const char *name; (name = g_dir_read_name(list));) {
		char *end;
		int64_t number = g_ascii_strtoll(name, &end, 10);

		if (number > 0 && strcmp(end, ".json") == 0)
			g_array_append_val(numbers, number);
	}
	g_array_sort(numbers, by_number);
	ARRAY_EACH(const int64_t, number, numbers) {
		if (load_one(dir, *number, now, versions, err) < 0)
			return error_wrap(err, -EIO,
					  "restore this file, or remove it to go on without that "
					  "version of the pushed settings");
	}
	versions_settle(versions);
	return 0;
}

int journal_save(const char *dir, const struct version *v, struct error *err)
{
	g_autofree char *path = path_of(dir, v->number);

	return json_file_write(path, journal_record(v), err);
}
