/* What the agent shows a server, and whom it trusts. The files may change at any time. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "base/error.h"

/* Each may be NULL. */
struct credential_files {
	const char *token, *ca, *cert, *key;
};

struct credentials {
	struct credential_files files;
	char *token;    /* as last read, or NULL */
	char *versions; /* of the TLS files, as last seen */
	bool token_failed;
};

/* Fails if a file cannot be read. c needs clearing even then. */
int credentials_init(struct credentials *c, const struct credential_files *files,
		     struct error *err);
/* Reads the token again, or warns and keeps the last. Returns whether a TLS file has changed. */
bool credentials_refresh(struct credentials *c);
/* http_prepare(), with the TLS files. The token is the caller's to send. */
void credentials_prepare(const struct credentials *c, CURL *easy);
/* A copy of text without the token, or what any URL in it has before its host. */
char *credentials_hide(const struct credentials *c, const char *text);
void credentials_clear(struct credentials *c);

/* Whether a host's name or address can only be this machine. */
bool credentials_stay_local(const char *host);
