/* Settings from YAML: one mapping, whose values are scalars, lists, or mappings of names. */
#include <string.h>
#include <yaml.h>

#include "base/infile.h"
#include "settings/settings.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	struct settings *settings;
	yaml_document_t *doc;
	const char *setting; /* whose mapping is being read */
};

static yaml_node_t *visit(struct reader *r, int index)
{
	yaml_node_t *node = yaml_document_get_node(r->doc, index);

	r->settings->line = node->start_mark.line + 1;
	return node;
}

static int scalar_at(struct reader *r, int index, const char **out, struct error *err)
{
	const yaml_node_t *node = visit(r, index);

	if (node->type != YAML_SCALAR_NODE)
		return error_set(err, -EINVAL, "expected a single value, not a list or a mapping");
	*out = (const char *)node->data.scalar.value;
	if (strlen(*out) != node->data.scalar.length)
		return error_set(err, -EINVAL, "a value holds a NUL character; remove it");
	return 0;
}

static int read_value(struct reader *r, const char *name, int index, struct error *err)
{
	const char *value;
	int rc = scalar_at(r, index, &value, err);

	return rc < 0 ? rc : settings_set(r->settings, name, value, err);
}

static int read_pair(struct reader *r, const char *name, int index, struct error *err)
{
	const char *value;
	int rc = scalar_at(r, index, &value, err);

	if (rc < 0)
		return rc;
	g_autofree char *pair = g_strconcat(name, "=", value, NULL);
	return settings_set(r->settings, r->setting, pair, err);
}

/* People also write a setting with underscores, and some in the plural. */
static char *setting_of(const char *key)
{
	static const char *const plurals[] = {
		"labels",   "formulas", "metrics-files", "events-files", "env-labels",
		"includes", "excludes", "collectors",    "pod-labels",   NULL
	};
	char *name = g_strdelimit(g_strdup(key), "_", '-');

	if (g_strv_contains(plurals, name))
		name[strlen(name) - 1] = 0;
	return name;
}

typedef int entry_fn(struct reader *r, const char *name, int value, struct error *err);

static int read_mapping(struct reader *r, const yaml_node_t *node, entry_fn *fn, struct error *err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (const yaml_node_pair_t *p = node->data.mapping.pairs.start;
	     p < node->data.mapping.pairs.top; p++) {
		const char *name;
		int rc = scalar_at(r, p->key, &name, err);

		if (rc < 0)
			return rc;

		g_autofree char *same = fn == read_pair ? g_strdup(name) : setting_of(name);

		/* Two spellings of a list add up. */
		if (!g_hash_table_add(seen, settings_is_list(same)
						    ? g_strdelimit(g_strdup(name), "_", '-')
						    : g_strdup(same)))
			return error_set(err, -EINVAL, "'%s' is set twice; keep one", name);
		rc = fn(r, name, p->value, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int read_collectors(struct reader *r, const yaml_node_t *node, struct error *err)
{
	g_autoptr(GString) list = g_string_new(NULL);
	const char *url;

	for (const yaml_node_item_t *item = node->data.sequence.items.start;
	     item < node->data.sequence.items.top; item++) {
		if (scalar_at(r, *item, &url, err) < 0)
			return -EINVAL;
		g_string_append_printf(list, "%s%s", list->len ? "," : "", url);
	}
	return settings_set(r->settings, "collector", list->str, err);
}

static int read_setting(struct reader *r, const char *key, int index, struct error *err)
{
	static const char *const mappings[] = { "label",   "formula",   "env-label", "include",
						"exclude", "pod-label", NULL };
	g_autofree char *name = setting_of(key);
	const yaml_node_t *node = visit(r, index);
	int rc = 0;

	r->setting = name;
	if (node->type == YAML_MAPPING_NODE && g_strv_contains(mappings, name))
		return node->data.mapping.pairs.start == node->data.mapping.pairs.top
			       ? settings_set(r->settings, name, NULL, err)
			       : read_mapping(r, node, read_pair, err);
	if (node->type == YAML_SEQUENCE_NODE && strcmp(name, "collector") == 0)
		return read_collectors(r, node, err);
	if (node->type != YAML_SEQUENCE_NODE || !settings_is_list(name))
		return read_value(r, name, index, err);
	if (node->data.sequence.items.start == node->data.sequence.items.top)
		return settings_set(r->settings, name, NULL, err);
	for (const yaml_node_item_t *item = node->data.sequence.items.start;
	     rc == 0 && item < node->data.sequence.items.top; item++)
		rc = read_value(r, name, *item, err);
	return rc;
}

static bool is_blank(yaml_document_t *doc)
{
	const yaml_node_t *root = yaml_document_get_root_node(doc);

	return !root || (root->type == YAML_SCALAR_NODE && root->data.scalar.length == 0);
}

static int read_document(struct reader *r, bool second, struct error *err)
{
	const yaml_node_t *root = visit(r, 1);

	if (second)
		return error_set(err, -EINVAL, "a second document starts here; keep one");
	if (root->type != YAML_MAPPING_NODE)
		return error_set(err, -EINVAL, "expected settings, one a line, like 'rate: 19'");
	return read_mapping(r, root, read_setting, err);
}

static int parse(struct reader *r, yaml_parser_t *parser, struct error *err)
{
	for (bool seen = false, ended = false; !ended;) {
		int rc = 0;

		if (!yaml_parser_load(parser, r->doc)) {
			bool encoding = parser->error == YAML_READER_ERROR;

			r->settings->line = encoding ? 0 : parser->problem_mark.line + 1;
			return error_set(err, -EINVAL, "%s; %s", parser->problem,
					 encoding ? "save the file as UTF-8 text"
						  : "check the YAML there, and indent with spaces");
		}
		ended = !yaml_document_get_root_node(r->doc);
		if (!is_blank(r->doc)) {
			rc = read_document(r, seen, err);
			seen = true;
		}
		yaml_document_delete(r->doc);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int settings_read(struct settings *s, const char *origin, const char *text, size_t len,
		  struct error *err)
{
	yaml_document_t doc;
	struct reader r = { s, &doc };
	yaml_parser_t parser;

	if (!yaml_parser_initialize(&parser))
		return error_set(err, -ENOMEM, "cannot read %s: out of memory", origin);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, len);
	s->file = origin;
	s->line = 0;

	int rc = parse(&r, &parser, err);

	s->file = NULL;
	yaml_parser_delete(&parser);
	/* They come with text pasted from a web page, and nobody can see them. */
	if (rc < 0 && memmem(text, len, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
		g_strlcat(err->text, "; note that the file has no-break spaces", sizeof(err->text));
	if (rc < 0 && s->line)
		return error_wrap(err, rc, "%s, line %zu", origin, s->line);
	return rc < 0 ? error_wrap(err, rc, "%s", origin) : 0;
}

int settings_load(struct settings *s, const char *path, struct error *err)
{
	g_autofree char *text = NULL;
	size_t len = 0;
	int rc = infile_read(path, SETTINGS_MAX_FILE_BYTES, &text, &len, err);

	return rc < 0 ? rc : settings_read(s, path, text, len, err);
}
