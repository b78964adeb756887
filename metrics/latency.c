#include "metrics/latency.h"

#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "metrics/cpuid.h"

/* cpu_core/EVENT/ is EVENT; with terms, it is another event. */
static char *without_pmu(const char *text, size_t len)
{
	const char *inner = memchr(text, '/', len);
	size_t inner_len = inner ? len - (size_t)(++inner - text) - 1 : 0;

	return inner && inner < text + len && strcspn(inner, ",=/") == inner_len
		       ? g_strndup(inner, inner_len)
		       : g_strndup(text, len);
}

char *latency_event(const char *name)
{
	const char *colon = strrchr(name, ':'), *slash = strrchr(name, '/');
	const char *mark = slash && (!colon || colon < slash) ? slash : colon;

	if (!mark || mark == name)
		return NULL;

	const char *tail = g_ascii_strcasecmp(mark + 1, "retire_latency") == 0 ? "R" : mark + 1;

	if (!strpbrk(tail, "Rr") || tail[strspn(tail, "RrukpP")])
		return NULL;

	g_autofree char *event = without_pmu(name, (size_t)(mark - name) + (*mark == '/'));
	bool user = strchr(tail, 'u'), kernel = strchr(tail, 'k');

	return g_strconcat(event, user == kernel ? "" : user ? ":u" : ":k", NULL);
}

bool latency_is_in(const struct formula *f)
{
	for (guint i = 0; i < f->names->len; i++)
		if (g_str_has_suffix(f->names->pdata[i], LATENCY_SUFFIX))
			return true;
	return false;
}

bool latency_sheet_is_foreign(const json_t *sheet, const char *cpuid)
{
	g_autofree char *cpu = g_regex_escape_string(text_at(sheet, "cpu"), -1);

	return *cpu && cpuid && *cpuid && !cpuid_matches(cpu, cpuid);
}

static json_t *look_up(const char *event, const struct latency_sources *from)
{
	json_t *live = json_object_get(from->live, event);
	json_t *note = json_pack("{ss sn sn}", "event", event, "value", "source");

	if (has_number(live, "value")) {
		json_object_set_new(note, "source", json_string("live"));
		json_object_update(note, live);
		return note;
	}
	json_object_set(note, "not_live", json_object_get(live, "reason"));
	for (size_t i = 0; i < LATENCY_SHEETS; i++) {
		const json_t *sheet = from->sheets[i];
		json_t *mean = member_in_any_case(json_object_get(sheet, "means"), event);

		if (!json_is_number(mean))
			continue;
		json_object_update_new(note,
				       json_pack("{sO ss ss}", "value", mean, "source",
						 "calibration", "file", text_at(sheet, "file")));
		if (latency_sheet_is_foreign(sheet, from->cpuid))
			json_object_set_new(note, "other_cpu", json_true());
		break;
	}
	return note;
}

static const struct term *term_of(const struct formula *f, uint32_t index)
{
	return ARRAY_AT(f->terms, struct term, index);
}

/* `0 < EVENT:R` is how Intel's formulas ask whether there is a latency. */
static bool asks_for_latency(const struct formula *f, struct term t)
{
	if (t.op != OP_LESS && t.op != OP_GREATER)
		return false;

	const struct term *zero = term_of(f, t.args[t.op == OP_GREATER]);
	const struct term *name = term_of(f, t.args[t.op == OP_LESS]);

	return zero->op == OP_NUMBER && zero->number == 0 && name->op == OP_NAME &&
	       g_str_has_suffix(f->names->pdata[name->name], LATENCY_SUFFIX);
}

/* notes has one for each of f's names that is a latency. */
static struct formula *substitute(const struct formula *f, const json_t *notes)
{
	g_autoptr(Formula) all = formula_new();
	g_autofree uint32_t *now_at = g_new0(uint32_t, f->terms->len);

	for (uint32_t i = 0; i < f->terms->len; i++) {
		struct term t = *term_of(f, i);
		const char *name = t.op == OP_NAME ? f->names->pdata[t.name] : "";
		const json_t *note = json_object_get(notes, name);

		for (unsigned int a = 0; a < op_syntax[t.op].arity; a++)
			t.args[a] = now_at[t.args[a]];
		if (has_number(note, "value"))
			now_at[i] = formula_add_number(all, number_at(note, "value"));
		else if (t.op == OP_NAME)
			now_at[i] = formula_add_name(all, OP_NAME, name);
		else if (t.op == OP_NUMBER)
			now_at[i] = formula_add(all, t);
		else
			now_at[i] = asks_for_latency(all, t) ? formula_add_number(all, 0)
							     : formula_add_folded(all, t);
	}
	return formula_prune(all, now_at[f->terms->len - 1]);
}

static char *why_lacking(const json_t *note, const struct latency_sources *from)
{
	const char *file = text_at(from->sheets[from->sheets[0] == NULL], "file");
	const char *not_live = text_at(note, "not_live");
	g_autofree char *shown = g_strconcat(not_live, *not_live ? "; " : "", NULL);

	return g_strdup_printf("%s%s%s no retirement latency of %s; measure it with `saccade "
			       "calibrate -e %s -o FILE -- COMMAND`, and give --calibration FILE",
			       shown, *file ? file : "there", *file ? " has" : " is",
			       text_at(note, "event"), text_at(note, "event"));
}

static void append_once(json_t *array, json_t *item)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), item))
			return;
	json_array_append(array, item);
}

struct formula *latency_fill(const struct formula *f, const struct latency_sources *from,
			     json_t *notes, char **lack)
{
	json_auto_t *by_name = json_object();
	const char *name;
	json_t *note;

	*lack = NULL;
	for (guint i = 0; i < f->names->len; i++) {
		name = f->names->pdata[i];
		if (g_str_has_suffix(name, LATENCY_SUFFIX)) {
			g_autofree char *event =
				g_strndup(name, strlen(name) - strlen(LATENCY_SUFFIX));

			json_object_set_new(by_name, name, look_up(event, from));
		}
	}

	g_autoptr(Formula) filled = substitute(f, by_name);

	json_object_foreach(by_name, name, note) {
		bool needed =
			g_ptr_array_find_with_equal_func(filled->names, name, g_str_equal, NULL);

		if (needed && !*lack)
			*lack = why_lacking(note, from);
		if (!needed && !has_number(note, "value"))
			json_object_set_new(note, "source", json_string("fallback"));
		append_once(notes, note);
	}
	return *lack ? NULL : g_steal_pointer(&filled);
}

char *latency_explain(const json_t *note)
{
	const char *source = text_at(note, "source"), *event = text_at(note, "event");
	const char *not_live = text_at(note, "not_live");
	GString *text = *source ? g_string_new(NULL) : NULL;

	if (!text)
		return NULL;
	if (strcmp(source, "fallback") == 0)
		g_string_printf(text, "%s has no known latency, so the formula took its fallback",
				event);
	else if (strcmp(source, "live") == 0)
		g_string_printf(text, "%s takes %.4g cycles, by %.0f samples of this run", event,
				number_at(note, "value"), number_at(note, "samples"));
	else
		g_string_printf(text, "%s takes %.4g cycles, by %s%s", event,
				number_at(note, "value"), text_at(note, "file"),
				flag_at(note, "other_cpu") ? ", which is from another CPU model"
							   : "");
	if (*not_live)
		g_string_append_printf(text, " (%s)", not_live);
	return g_string_free(text, FALSE);
}
