#include "base/infile.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_VALUE_BYTES 8192

int infile_read(const char *path, size_t max_bytes, char **text, size_t *len, struct error *err)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return error_sys(err, "cannot read %s", path);

	g_autofree char *bytes = g_malloc(max_bytes + 2);
	*len = fread(bytes, 1, max_bytes + 1, file);
	bytes[*len] = 0;

	int rc = ferror(file) ? error_sys(err, "cannot read %s", path) : 0;
	fclose(file);
	if (*len > max_bytes) {
		g_autofree char *limit = g_format_size_full(max_bytes, G_FORMAT_SIZE_IEC_UNITS);

		return error_set(err, -EINVAL, "%s is larger than the limit of %s", path, limit);
	}
	if (rc == 0)
		*text = g_steal_pointer(&bytes);
	return rc;
}

char *infile_value(const char *path_format, ...)
{
	va_list args;
	char *text;

	va_start(args, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, args);
	va_end(args);
	return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

char *infile_value_again(int *fd, const char *path)
{
	char text[MAX_VALUE_BYTES];

	if (*fd < 0)
		*fd = open(path, O_RDONLY | O_CLOEXEC);

	ssize_t n = pread(*fd, text, sizeof(text), 0);
	return n < 0 ? NULL : g_strstrip(g_strndup(text, (size_t)n));
}
