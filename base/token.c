#include "base/token.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/fields.h"
#include "base/infile.h"
#include "base/text.h"

#define BEARER "Bearer"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_FILE_BYTES (1 << 20)

/* Looking up digests keeps the time that it takes from telling how much of a guess was right. */
struct token_set {
	GHashTable *digests;
};

static bool is_token(const char *word)
{
	size_t len = strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._~+/=");

	return !word[len] && len <= TOKEN_MAX_BYTES;
}

/* Gives one at least. */
static int read_tokens(const char *path, GPtrArray *tokens, struct error *err)
{
	g_autofree char *text = NULL;
	size_t len;
	int rc = infile_read(path, MAX_FILE_BYTES, &text, &len, err);

	if (rc < 0)
		return rc;
	if (strlen(text) != len)
		return error_set(err, -EINVAL,
				 "%s does not hold a token; save it as ASCII or UTF-8", path);

	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (int i = 0; lines[i]; i++) {
		char *word = g_strstrip(lines[i] +
					(g_str_has_prefix(lines[i], BYTE_ORDER_MARK) ? 3 : 0));

		if (!*word || *word == '#')
			continue;
		if (!is_token(word))
			return error_set(err, -EINVAL,
					 "line %d of %s is not a token; it must be one word, of up "
					 "to %d letters, digits and - . _ ~ + / =",
					 i + 1, path, TOKEN_MAX_BYTES);
		g_ptr_array_add(tokens, g_strdup(word));
	}
	if (tokens->len == 0)
		return error_set(err, -EINVAL,
				 "%s does not hold a token; it must be one word of ASCII, such as "
				 "`openssl rand -hex 32` gives",
				 path);
	return 0;
}

int token_read(const char *path, char **token, struct error *err)
{
	g_autoptr(GPtrArray) tokens = g_ptr_array_new_with_free_func(g_free);
	int rc = read_tokens(path, tokens, err);

	if (rc < 0)
		return error_wrap(err, rc, "token-file");
	if (tokens->len > 1)
		return error_set(
			err, -EINVAL,
			"%s holds %u tokens; a client's file must be one word, on one line", path,
			tokens->len);
	*token = g_strdup(tokens->pdata[0]);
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

int token_ensure(const char *path, struct error *err)
{
	return g_file_test(path, G_FILE_TEST_EXISTS) ? 0 : create(path, err);
}

const char *token_in_header(const char *authorization)
{
	if (!authorization || g_ascii_strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
		return NULL;

	const char *rest = authorization + strlen(BEARER);

	return *rest == ' ' ? rest + strspn(rest, " ") : NULL;
}

static char *digest_of(const char *token)
{
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

struct token_set *token_set_of_digests(const json_t *digests)
{
	struct token_set *set = g_new(struct token_set, 1);

	set->digests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < json_array_size(digests); i++)
		g_hash_table_add(set->digests, g_strdup(text_of(json_array_get(digests, i))));
	return set;
}

json_t *token_set_digests(const struct token_set *set)
{
	guint count;
	g_autofree const char **all =
		(const char **)g_hash_table_get_keys_as_array(set->digests, &count);
	json_t *digests = json_array();

	qsort(all, count, sizeof(*all), text_order);
	for (guint i = 0; i < count; i++)
		json_array_append_new(digests, json_string(all[i]));
	return digests;
}

int token_set_read(const char *path, struct token_set **out, struct error *err)
{
	g_autoptr(GPtrArray) tokens = g_ptr_array_new_with_free_func(g_free);
	int rc = read_tokens(path, tokens, err);

	if (rc < 0)
		return rc;

	struct token_set *set = token_set_of_digests(NULL);
	for (guint i = 0; i < tokens->len; i++)
		g_hash_table_add(set->digests, digest_of(tokens->pdata[i]));
	*out = set;
	return 0;
}

bool token_set_has(const struct token_set *set, const char *token)
{
	g_autofree char *digest = digest_of(token);

	return g_hash_table_contains(set->digests, digest);
}

void token_set_free(struct token_set *set)
{
	if (set)
		g_hash_table_unref(set->digests);
	g_free(set);
}

struct words token_fingerprint(const char *token)
{
	g_autofree char *sum = digest_of(token);
	struct words out;

	g_snprintf(out.text, sizeof(out.text), "%.8s", sum);
	return out;
}
