#include "collector/store/clickhouse/labels.h"

#include "collector/store/rollup.h"

#define BEFORE_NAME "\xfe"
#define BEFORE_VALUE "\xff"

static const char *const column_names[LABEL_COLUMNS] = { "service_labels", "host_labels",
							 "task_labels" };

static enum label_column column_of(const char *name)
{
	return shape_has_label(SHAPE_SERVICES, name) ? LABELS_OF_SERVICE
	       : shape_has_label(SHAPE_HOSTS, name)  ? LABELS_OF_HOST
						     : LABELS_OF_TASK;
}

static bool has_name(const GArray *labels, guint from, const char *name)
{
	for (guint i = from; i < labels->len; i++)
		if (strcmp(ARRAY_AT(labels, struct batch_label, i)->name, name) == 0)
			return true;
	return false;
}

const char *labels_pack(const GArray *own, const GArray *hosts, GString *out[LABEL_COLUMNS])
{
	const char *service = "";

	for (int c = 0; c < LABEL_COLUMNS; c++)
		g_string_assign(out[c], BEFORE_NAME);
	for (guint i = 0; i < hosts->len + own->len; i++) {
		const GArray *list = i < hosts->len ? hosts : own;
		guint at = i < hosts->len ? i : i - hosts->len;
		const struct batch_label *label = ARRAY_AT(list, struct batch_label, at);

		if (has_name(list, at + 1, label->name) ||
		    (i >= hosts->len && has_name(hosts, 0, label->name)))
			continue;

		GString *to = out[column_of(label->name)];

		g_string_append_c(g_string_append(to, label->name), *BEFORE_VALUE);
		g_string_append_c(g_string_append(to, label->value), *BEFORE_NAME);
		service = strcmp(label->name, "service") == 0 ? label->value : service;
	}
	return service;
}

void labels_unpack(const char *packed, json_t *into)
{
	g_auto(GStrv) labels = g_strsplit(packed, BEFORE_NAME, -1);

	for (char **label = labels; *label; label++) {
		char *value = *label;
		const char *name = strsep(&value, BEFORE_VALUE);

		if (value)
			json_object_set_new(into, name, json_string(value));
	}
}

static char *quote_start(const char *name)
{
	g_autofree char *start = g_strconcat(BEFORE_NAME, name, BEFORE_VALUE, NULL);

	return sql_quote(start);
}

/* `format` makes something of a label's start and its value; a missing one gives "". */
static char *read_label(const char *name, const char *format)
{
	const char *column = column_names[column_of(name)];
	g_autofree char *start = quote_start(name);
	g_autofree char *value =
		g_strdup_printf("splitByChar('\\xFE', substring(%s, position(%s, %s) + %zu))[1]",
				column, column, start, strlen(name) + 2);
	g_autofree char *made = g_strdup_printf(format, value, start);

	return g_strdup_printf("if(position(%s, %s) > 0, %s, '')", column, start, made);
}

char *labels_pick(const char *const *names)
{
	GString *out = g_string_new(*names ? "concat(" : "materialize(");

	for (; *names; names++) {
		g_autofree char *one = read_label(*names, "concat(%2$s, %1$s)");

		g_string_append_printf(out, "%s, ", one);
	}
	return g_string_free(g_string_append(out, "'')"), FALSE);
}

struct trial {
	const struct label_test *test;
	GPtrArray *passed;
};

static bool try_value(void *trial, const struct field *row)
{
	struct trial *t = trial;

	if (label_test_holds(t->test, row->s))
		g_ptr_array_add(t->passed, g_strdup(row->s));
	return true;
}

char *labels_test(struct ch_session *s, const struct label_test *test, const char *value,
		  const char *values)
{
	g_autoptr(GPtrArray) passed = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *quoted = sql_quote(test->value);
	struct error err;

	if (!test->regex)
		return g_strdup_printf("%s %s %s", value, test->negated ? "!=" : "=", quoted);
	ch_select(s, "s", try_value, &(struct trial){ test, passed }, "%s", values);
	if (label_tests_check(&err) < 0)
		ch_fail(s, -E2BIG, "%s", err.text);

	g_autofree char *set = sql_texts(passed);

	return g_strdup_printf("%s IN %s", value, set);
}

static char *select_by(struct ch_session *s, const struct label_test *test, const char *source)
{
	bool is_service = strcmp(test->name, "service") == 0;

	if (!is_service && !test->regex && *test->value) {
		g_autofree char *whole = g_strconcat(BEFORE_NAME, test->name, BEFORE_VALUE,
						     test->value, BEFORE_NAME, NULL);
		g_autofree char *quoted = sql_quote(whole);

		return g_strdup_printf("position(%s, %s) %s 0", column_names[column_of(test->name)],
				       quoted, test->negated ? "=" : ">");
	}

	g_autofree char *value = is_service ? g_strdup("service") : read_label(test->name, "%s");
	g_autofree char *values = g_strdup_printf("SELECT DISTINCT %s FROM %s", value, source);

	return labels_test(s, test, value, values);
}

char *labels_select(struct ch_session *s, const struct selection *sel, const char *source)
{
	GString *out = g_string_new("NOT " IS_MARKER);

	ARRAY_EACH(const struct label_test, test, sel->matchers) {
		g_autofree char *narrowed = g_strdup_printf("%s AND %s", source, out->str);
		g_autofree char *one = select_by(s, test, narrowed);

		g_string_append_printf(out, " AND %s", one);
	}
	return g_string_free(out, FALSE);
}
