#include "base/json_file.h"

#include "base/infile.h"

#define MAX_BYTES (32 << 20)

int json_file_read(const char *path, json_t **out, struct error *err)
{
	g_autofree char *text = NULL;
	size_t len = 0;
	int rc = infile_read(path, MAX_BYTES, &text, &len, err);

	if (rc < 0)
		return rc;

	json_auto_t *json = json_loadb(text, len, 0, NULL);

	if (!json_is_object(json))
		return error_set(err, -EBADMSG, "%s is damaged", path);
	*out = json_incref(json);
	return 0;
}

int json_file_write(const char *path, const json_t *json, struct error *err)
{
	g_autofree char *text = json_dumps(json, JSON_COMPACT);
	g_autoptr(GError) why = NULL;

	if (!g_file_set_contents_full(path, text, -1,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				      0600, &why))
		return error_set(err, -EIO, "%s", why->message);
	return 0;
}
