#include "exporter/credentials.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/http.h"
#include "base/infile.h"
#include "base/log.h"
#include "base/mask.h"
#include "base/token.h"

#define MAX_PEM_BYTES (4 << 20)

static int check_pem(const char *setting, const char *path, const char *part, struct error *err)
{
	g_autofree char *text = NULL;
	size_t len;
	int rc = path ? infile_read(path, MAX_PEM_BYTES, &text, &len, err) : 0;

	if (rc < 0)
		return error_wrap(err, rc, "%s", setting);
	if (path && !memmem(text, len, part, strlen(part)))
		return error_set(err, -EINVAL,
				 "%s: %s has no line that ends in '%s'; give a PEM file", setting,
				 path, part);
	return 0;
}

static char *versions_of(const struct credential_files *files)
{
	const char *paths[] = { files->ca, files->cert, files->key };
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		struct stat st;

		if (paths[i] && stat(paths[i], &st) == 0)
			g_string_append_printf(text, "%ju %jd %" PRId64 ";", (uintmax_t)st.st_ino,
					       (intmax_t)st.st_size, timespec_ns(st.st_ctim));
	}
	return g_string_free(text, FALSE);
}

int credentials_init(struct credentials *c, const struct credential_files *files, struct error *err)
{
	int rc = check_pem("ca-file", files->ca, "CERTIFICATE-----", err);

	*c = (struct credentials){ { g_intern_string(files->token), g_intern_string(files->ca),
				     g_intern_string(files->cert), g_intern_string(files->key) },
				   .versions = versions_of(files) };
	if (rc == 0)
		rc = check_pem("cert-file", files->cert, "CERTIFICATE-----", err);
	if (rc == 0)
		rc = check_pem(files->key ? "key-file" : "cert-file without key-file",
			       files->key ? files->key : files->cert, "PRIVATE KEY-----", err);
	if (rc == 0 && files->token)
		rc = token_read(files->token, &c->token, err);
	return rc;
}

static void refresh_token(struct credentials *c)
{
	char *token = NULL;
	struct error err;
	bool failed = token_read(c->files.token, &token, &err) < 0;

	if (failed && !c->token_failed)
		log_warn("%s; using the token that it held before", err.text);
	c->token_failed = failed;
	if (failed)
		return;
	g_free(c->token);
	c->token = token;
}

bool credentials_refresh(struct credentials *c)
{
	g_autofree char *before = c->versions;

	if (c->files.token)
		refresh_token(c);
	c->versions = versions_of(&c->files);
	return strcmp(before, c->versions) != 0;
}

/* libcurl itself verifies the server and its name, follows no redirect, and finds the proxy. */
void credentials_prepare(const struct credentials *c, CURL *easy)
{
	http_prepare(easy, c->files.ca);
	curl_easy_setopt(easy, CURLOPT_SSLCERT, c->files.cert);
	curl_easy_setopt(easy, CURLOPT_SSLKEY, c->files.key);
	/* Or an encrypted key would have OpenSSL ask at the terminal. */
	curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
}

char *credentials_hide(const struct credentials *c, const char *text)
{
	GString *hidden = g_string_new(text);

	if (c->token)
		g_string_replace(hidden, c->token, "***", 0);
	mask_passwords(hidden->str);
	return g_string_free(hidden, FALSE);
}

void credentials_clear(struct credentials *c)
{
	g_clear_pointer(&c->token, g_free);
	g_clear_pointer(&c->versions, g_free);
}

bool credentials_stay_local(const char *host)
{
	struct in6_addr v6;
	struct in_addr v4;

	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return g_ascii_strcasecmp(host, "localhost") == 0;
}
