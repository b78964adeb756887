#include "collector/store/clickhouse/options.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/infile.h"
#include "base/text.h"
#include "base/units.h"

#define PREFIX "clickhouse+"
#define EXAMPLE PREFIX "http://db-1:8123,db-2:8123/saccade"
#define DEFAULT_DATABASE "saccade"
#define DEFAULT_PACE "500ms"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_CREDENTIALS_BYTES 4096

const struct flag store_flags[] = {
	{ "store", 0, "WHERE",
	  "sqlite, the default, or " PREFIX "http[s]://REPLICA,../DATABASE; once for each shard" },
	{ "store-credentials", 0, "FILE", "holds USER:PASSWORD for ClickHouse" },
	{ "store-ca-file", 0, "FILE", "trust only these certificates for ClickHouse" },
	{ "insert-every", 0, "TIME", "how long batches gather for an insert (" DEFAULT_PACE ")" },
	{ 0 },
};

static int unreadable(const char *text, struct error *err)
{
	return error_set(err, -EINVAL, "--store: cannot read '%s'; write sqlite, or like " EXAMPLE,
			 text);
}

/* NULL unless it is a host, with or without a port. */
static char *replica_url(const char *scheme, const char *authority)
{
	g_autofree char *text = g_strdup_printf("%s://%s", scheme, authority);
	g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_NONE, NULL);

	if (!uri || !*g_uri_get_host(uri) || strpbrk(authority, "?# \t"))
		return NULL;

	int usual = strcmp(scheme, "https") == 0 ? 8443 : 8123;

	return g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(uri),
			  g_uri_get_port(uri) > 0 ? g_uri_get_port(uri) : usual, "", NULL, NULL);
}

static int read_database(const char *path, struct ch_options *o, struct error *err)
{
	g_autofree char *name = g_strdup(path + (*path == '/'));

	if (g_str_has_suffix(name, "/"))
		name[strlen(name) - 1] = '\0';
	if (name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] ||
	    g_ascii_isdigit(*name))
		return error_set(err, -EINVAL,
				 "--store: the URL ends with a database's name, of letters, digits "
				 "and _, and has no parameters");
	if (!o->database)
		o->database = g_strdup(*name ? name : DEFAULT_DATABASE);
	if (strcmp(o->database, *name ? name : DEFAULT_DATABASE) != 0)
		return error_set(err, -EINVAL, "--store: name the same database for every shard");
	return 0;
}

static bool is_listed(const struct ch_options *o, const char *url)
{
	for (guint i = 0; i < o->shards->len; i++)
		if (g_strv_contains(o->shards->pdata[i], url))
			return true;
	return false;
}

static int read_shard(const char *text, struct ch_options *o, struct error *err)
{
	const char *scheme = g_str_has_prefix(text, PREFIX "https://")  ? "https"
			     : g_str_has_prefix(text, PREFIX "http://") ? "http"
									: NULL;

	if (strpbrk(text, "@?"))
		return error_set(err, -EINVAL,
				 "--store takes no user, password or parameters; put USER:PASSWORD "
				 "in a file, and name it with --store-credentials");
	if (!scheme)
		return unreadable(text, err);

	const char *rest = strstr(text, "://") + 3, *path = rest + strcspn(rest, "/");
	g_autofree char *list = g_strndup(rest, (size_t)(path - rest));
	g_auto(GStrv) replicas = text_list(list);
	char **urls = g_new0(char *, g_strv_length(replicas) + 1);

	g_ptr_array_add(o->shards, urls);
	for (size_t i = 0; replicas[i]; i++) {
		g_autofree char *url = replica_url(scheme, replicas[i]);

		if (!url)
			return unreadable(text, err);
		if (is_listed(o, url))
			return error_set(err, -EINVAL, "--store: %s is named twice", url);
		urls[i] = g_steal_pointer(&url);
	}
	if (o->shards->len > CH_MAX_SHARDS || g_strv_length(urls) > CH_MAX_REPLICAS)
		return error_set(err, -EINVAL,
				 "--store: the limit is %d shards, of %d replicas each",
				 CH_MAX_SHARDS, CH_MAX_REPLICAS);
	return *urls ? read_database(path, o, err) : unreadable(text, err);
}

static bool has_https(const struct ch_options *o)
{
	for (guint i = 0; i < o->shards->len; i++)
		if (g_str_has_prefix(*(char **)o->shards->pdata[i], "https:"))
			return true;
	return false;
}

int ch_options_read(const GArray *params, struct ch_options *o, struct error *err)
{
	const char *pace = params_get(params, "insert-every");
	bool has_sqlite = false;

	*o = (struct ch_options){ g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev), NULL,
				  params_get(params, "store-credentials"),
				  params_get(params, "store-ca-file") };
	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "store") != 0)
			continue;
		if (strcmp(p->value, "sqlite") == 0)
			has_sqlite = true;
		else if (read_shard(p->value, o, err) < 0)
			return -EINVAL;
	}
	o->insert_ns = MINUTE;
	if (o->ca_file && o->shards->len && !has_https(o))
		return error_set(err, -EINVAL,
				 "--store-ca-file is for clickhouse+https; change --store");
	if (has_sqlite && o->shards->len)
		return error_set(err, -EINVAL, "--store: choose either sqlite or ClickHouse");
	if (!o->shards->len && (pace || o->credentials_file || o->ca_file))
		return error_set(err, -EINVAL,
				 "--store-credentials, --store-ca-file and --insert-every are for "
				 "ClickHouse; add --store " EXAMPLE);
	if (parse_duration(pace ? pace : DEFAULT_PACE, &o->pace_ns, err) < 0)
		return error_wrap(err, -EINVAL, "--insert-every");
	/* An agent gives an upload five seconds. */
	return o->pace_ns > 2 * SECOND ? error_set(err, -EINVAL, "--insert-every: the most is 2s")
				       : 0;
}

void ch_options_clear(struct ch_options *o)
{
	g_clear_pointer(&o->shards, g_ptr_array_unref);
	g_clear_pointer(&o->database, g_free);
}

int ch_read_credentials(const char *path, char **login, struct error *err)
{
	g_autofree char *text = NULL;
	size_t len;

	if (infile_read(path, MAX_CREDENTIALS_BYTES, &text, &len, err) < 0)
		return error_wrap(err, -EIO, "--store-credentials");
	if (!g_utf8_validate_len(text, len, NULL))
		return error_set(err, -EINVAL, "%s is not UTF-8; save it as that", path);

	g_auto(GStrv) lines = g_strsplit_set(
		text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0), "\r\n", -1);
	const char *found = NULL;
	int count = 0;

	for (char **line = lines; *line; line++) {
		if (*g_strstrip(*line) && **line != '#') {
			found = *line;
			count++;
		}
	}
	if (count != 1 || !strchr(found, ':') || *found == ':')
		return error_set(err, -EINVAL, "%s must hold one line, USER:PASSWORD", path);
	*login = g_strdup(found);
	return 0;
}
