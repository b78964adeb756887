#include "base/token.h"

#include <fcntl.h>
#include <string.h>
#include <sys/random.h>

#include "base/fd.h"
#include "base/text.h"

#define BEARER "Bearer "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_FILE_BYTES 1024

int token_read(const char *path, char **token, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[MAX_FILE_BYTES + 2] = { 0 };
	ssize_t len = fd < 0 ? -1 : read(fd, text, MAX_FILE_BYTES + 1);

	if (len < 0)
		return error_sys(err, "cannot read the token in %s", path);

	bool is_text = len <= MAX_FILE_BYTES && strlen(text) == (size_t)len;
	char *word = g_strstrip(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0));

	if (!is_text || !*word ||
	    word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._~+/=")])
		return error_set(
			err, -EINVAL,
			"%s does not hold a token; it must be one word of ASCII, on one line",
			path);
	*token = g_strdup(word);
	return 0;
}

static int create(const char *path, struct error *err)
{
	g_autoptr(GError) why = NULL;
	unsigned char random[32];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_sys(err, "draw a token");

	g_autofree char *hex = text_hex(random, sizeof(random));
	g_autofree char *line = g_strconcat(hex, "\n", NULL);

	if (!g_file_set_contents_full(path, line, -1,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				      0600, &why))
		return error_set(err, -EIO, "%s; choose another --data", why->message);
	return 0;
}

int token_load(const char *dir, char **token, struct error *err)
{
	g_autofree char *path = g_build_filename(dir, "admin.token", NULL);
	int rc = g_file_test(path, G_FILE_TEST_EXISTS) ? 0 : create(path, err);

	return rc < 0 ? rc : token_read(path, token, err);
}

static bool is_bearer(const char *authorization)
{
	return authorization && g_ascii_strncasecmp(authorization, BEARER, strlen(BEARER)) == 0;
}

bool token_is_right(const char *authorization, const char *token)
{
	if (!is_bearer(authorization))
		return false;

	/* Comparing digests keeps the time that it takes from telling how much was right. */
	g_autofree char *given = g_compute_checksum_for_string(G_CHECKSUM_SHA256,
							       authorization + strlen(BEARER), -1);
	g_autofree char *right = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);

	return strcmp(given, right) == 0;
}

bool token_is_wrong(const char *authorization, const char *token)
{
	return is_bearer(authorization) && !token_is_right(authorization, token);
}
