/* Bearer tokens, and their files. No message ever quotes one. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/units.h"

/* Those that Kubernetes gives a pod are JWTs of some thousands. */
#define TOKEN_MAX_BYTES 8192

/* Reads a file that holds one token. */
int token_read(const char *path, char **token, struct error *err);
/* Writes a random one to path, unless that exists. */
int token_ensure(const char *path, struct error *err);
/* The bearer token in an Authorization header; NULL if there is none, or no header. */
const char *token_in_header(const char *authorization);

/* Tells tokens apart in a record, without giving them away: the start of its SHA-256. */
struct words token_fingerprint(const char *token);

struct token_set;

/* Reads a file with a token on each line. Blank lines, and those that start with #, are skipped. */
int token_set_read(const char *path, struct token_set **out, struct error *err);
/* A new array of its tokens' SHA-256, sorted; and a set from such an array. */
json_t *token_set_digests(const struct token_set *set);
struct token_set *token_set_of_digests(const json_t *digests);
bool token_set_has(const struct token_set *set, const char *token);
void token_set_free(struct token_set *set); /* accepts NULL */
