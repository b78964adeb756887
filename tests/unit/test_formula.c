/*
 * The parser, the printer and the binder, held against random trees that this file renders and
 * evaluates by itself, from perf's grammar.
 */
#include "metrics/bind.h"
#include "tests/unit/fixtures.h"

#define PICK(rand, array) ((array)[g_rand_int_range(rand, 0, G_N_ELEMENTS(array))])
#define EVENTS 5
#define REFERENCES 3
#define CPUID "GenuineIntel-6-8F-4"

/* As each is written, and as it is named. The last counts in fours. */
static const char *const events[EVENTS][2] = {
	{ "cycles", "cycles" },
	{ "L1D.MISS:u", "L1D.MISS:u" },
	{ "page\\-faults", "page-faults" },
	{ "cpu@event\\=0x3c\\,cmask\\=1@k", "cpu/event=0x3c,cmask=1/k" },
	{ "1e3x", "1e3x" },
};

struct constant {
	const char *text;
	double value;
};

static const struct constant numbers[] = {
	{ "0", 0 },         { "1", 1 },    { "2", 2 },     { "3.", 3 },
	{ "7", 7 },         { ".5", 0.5 }, { "0.1", 0.1 }, { "1e3", 1e3 },
	{ "25e-1", 25e-1 }, { "010", 10 }, { "NaN", NAN }, { "1e300", 1e300 },
};

static const struct constant host_constants[] = {
	{ "#SMT_on", 1 },
	{ "#core_wide", 0 },
	{ "#num_cpus", 48 },
	{ "has_event(cycles)", 1 },
	{ "has_event(absent)", 0 },
	{ "has_event(duration_time)", 1 },
	{ "source_count(cycles)", 1 },
	{ "strcmp_cpuid_str(GenuineIntel\\-6\\-8F)", 1 },
	{ "strcmp_cpuid_str(GenuineIntel\\-6\\-8)", 0 },
	{ "strcmp_cpuid_str(0x410fd490)", 0 },
};

/* perf's levels of precedence, the loosest first. Each groups to the left. */
static const char *const levels[] = { "?", "|", "^", "&", "<>", "+-", "*/%" };
#define ATOM G_N_ELEMENTS(levels)

/* A tree, as text with only the parentheses that it needs, or more by chance. */
struct tree {
	char *text;
	size_t level;
	double value; /* NAN where it has none */
};

struct grower {
	GRand *rand;
	GStringChunk *texts;
	double counts[EVENTS];
	bool noisy, on_a_host;
	double references[REFERENCES];
	int n_references;
};

G_GNUC_PRINTF(2, 3) static char *text_in(struct grower *g, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);
	return g_string_chunk_insert(g->texts, text);
}

static const char *gap(struct grower *g)
{
	static const char *const gaps[] = { "", "", " ", "  ", "\t", "\r\n", "\xc2\xa0" };

	return g->noisy ? PICK(g->rand, gaps) : "";
}

static const char *operand(struct grower *g, struct tree t, size_t least_level)
{
	bool wrap = t.level < least_level || (g->noisy && g_rand_int_range(g->rand, 0, 5) == 0);

	return text_in(g, wrap ? "%s(%s)%s" : "%s%s%s", gap(g), t.text, gap(g));
}

static double logic(char op, double a, double b)
{
	if (op == '|' && (fabs(a) > 0 || fabs(b) > 0))
		return 1;
	if (op == '&' && (a == 0 || b == 0))
		return 0;
	if (isnan(a) || isnan(b))
		return NAN;
	return op == '^' ? (a == 0) != (b == 0) : op == '&';
}

static double calculate(char op, double a, double b)
{
	if (strchr("|&^", op))
		return logic(op, a, b);
	if (op == 'd' && b == 0)
		return 0;
	if (isnan(a) || isnan(b))
		return NAN;
	switch (op) {
	case '<':
		return a < b;
	case '>':
		return a > b;
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '%':
		if (fabs(b) < 1)
			return NAN;
		/* perf casts both to long, which says nothing of larger ones. */
		return fmax(fabs(a), fabs(b)) < 1e18 ? (double)((long)a % (long)b)
						     : fmod(trunc(a), trunc(b));
	case 'n':
		return a < b ? a : b;
	case 'x':
		return a > b ? a : b;
	default:
		return b == 0 ? NAN : a / b;
	}
}

static double finite_or_nan(double value)
{
	return isfinite(value) ? value : NAN;
}

static struct tree grow_leaf(struct grower *g)
{
	int kind = g_rand_int_range(g->rand, 0, g->on_a_host ? 5 : 3);
	int i = g_rand_int_range(g->rand, 0, EVENTS);
	struct constant c = kind == 3 ? PICK(g->rand, host_constants) : PICK(g->rand, numbers);

	if (kind < 2)
		c = (struct constant){ events[i][0],
				       g->counts[i] * (g->on_a_host && i == EVENTS - 1 ? 4 : 1) };
	if (kind == 4 && i < g->n_references)
		c = (struct constant){ text_in(g, "m%d", i), g->references[i] };
	return (struct tree){ text_in(g, "%s", c.text), ATOM, c.value };
}

/* NOLINTNEXTLINE(misc-no-recursion): depth bounds it */
static struct tree grow(struct grower *g, int depth)
{
	static const char ops[] = { '?', '?', '|', '^', '&', '<', '>', '+', '+', '-',
				    '-', '*', '*', '/', '/', '%', '~', 'n', 'x', 'd' };
	char op = PICK(g->rand, ops);
	size_t level = 0;

	if (depth == 0 || g_rand_int_range(g->rand, 0, 6) == 0)
		return grow_leaf(g);

	struct tree a = grow(g, depth - 1), b = grow(g, depth - 1);
	if (op == '~')
		return (struct tree){ text_in(g, "-%s", operand(g, a, ATOM)), ATOM, -a.value };
	if (op == '?') {
		struct tree c = grow(g, depth - 1);

		return (struct tree){ text_in(g, "%s if %s else %s", operand(g, a, 1),
					      operand(g, b, 1), operand(g, c, 0)),
				      0,
				      isnan(b.value) ? NAN
				      : b.value != 0 ? a.value
						     : c.value };
	}
	while (level < ATOM && !strchr(levels[level], op))
		level++;

	const char *function = op == 'n' ? "min" : op == 'x' ? "max" : "d_ratio";
	char *text = level == ATOM ? text_in(g, "%s%s(%s,%s)", function, gap(g), operand(g, a, 1),
					     operand(g, b, 1))
				   : text_in(g, "%s%c%s", operand(g, a, level), op,
					     operand(g, b, level + 1));
	return (struct tree){ text, level, finite_or_nan(calculate(op, a.value, b.value)) };
}

static void draw_counts(struct grower *g)
{
	static const double counts[] = { 0, 1, 2, 5, 13, 0.25, 1000003 };

	g_string_chunk_clear(g->texts);
	g->noisy = g_rand_boolean(g->rand);
	for (int i = 0; i < EVENTS; i++)
		g->counts[i] = PICK(g->rand, counts);
}

static struct formula *parse(const char *text)
{
	struct formula *f = NULL;
	struct error err;

	if (formula_parse(text, &f, &err) < 0)
		fail_msg("%s: %s", text, err.text);
	return f;
}

static struct outcome evaluate(const char *text, const double *counts)
{
	g_autoptr(Formula) f = parse(text);
	double values[EVENTS] = { 0 };

	assert_true(formula_is_bound(f));
	for (guint n = 0; n < f->names->len; n++) {
		int i = 0;

		while (i < EVENTS - 1 && strcmp(events[i][1], f->names->pdata[n]) != 0)
			i++;
		assert_string_equal(f->names->pdata[n], events[i][1]);
		values[n] = counts[i];
	}
	return formula_evaluate(f, values);
}

static void assert_gives(const char *text, const double *counts, double expected)
{
	struct outcome o = evaluate(text, counts);

	if (isnan(expected) ? !o.fault : o.fault || o.value != expected)
		fail_msg("%s gives %.17g, not %.17g", text, o.value, expected);
}

static char *reprint(const char *text)
{
	g_autoptr(Formula) f = parse(text);

	return formula_print(f, FORMULA_MAX_BYTES);
}

static void random_formulas_have_the_values_of_an_independent_evaluator(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	struct grower g = { rand, texts };
	int trials = 3000, with_values = 0;

	for (int trial = 0; trial < trials; trial++) {
		draw_counts(&g);

		struct tree t = grow(&g, 1 + trial % 4);
		g_autofree char *printed = reprint(t.text), *again = reprint(printed);

		assert_gives(t.text, g.counts, t.value);
		assert_gives(printed, g.counts, t.value);
		assert_string_equal(again, printed);
		with_values += !isnan(t.value);
	}
	assert_in_range(with_values, trials * 6 / 10, trials * 95 / 100);
}

static void operators_bind_as_in_perf(void **state)
{
	static const struct constant cases[] = {
		{ "8 - 4 - 2", 2 },     { "8 / 4 / 2", 1 },
		{ "2 + 3 * 4", 14 },    { "2 * 7 % 4", 2 },
		{ "-7.9 % 4.9", -3 },   { "3 > 2 > 1", 0 },
		{ "1 < 2 + 3 & 4", 1 }, { "1 | 1 ^ 1", 1 },
		{ "1 ^ 1 & 0", 1 },     { "2 | 4", 1 },
		{ "2 - -3", 5 },        { "1 + 1 if 0 | 0 else 5 + 1", 6 },
		{ "d_ratio(5, 0)", 0 }, { "1 if 1 else 2 if 0 else 3", 1 },
		{ "1e+2 + 1E2", 200 },  { "1 / 0 if 0 else 4", 4 },
		{ "min(1, NaN)", NAN }, { "1 if NaN else 2", NAN },
		{ "page-faults-1", 6 }, { "cpu@event=0x3c,cmask=1@k", 9 },
	};
	const double counts[EVENTS] = { 0, 0, 7, 9 };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_gives(cases[i].text, counts, cases[i].value);
	assert_int_equal(evaluate("1 + 1 / cycles", counts).fault, FAULT_DIVISION);
	assert_int_equal(evaluate("5 % 0.5", counts).fault, FAULT_DIVISION);
	assert_int_equal(evaluate("1e300 * 1e300", counts).fault, FAULT_NOT_A_NUMBER);
}

static void any_name_survives_printing(void **state)
{
	static const char *const parts[] = { "a",   "1",        ".",      "-", ",", "=",  "/",
					     "@",   "\\",       " ",      "(", "#", "é",  "e5",
					     "if",  "else",     ":",      "?", "%", "\n", "min",
					     "NaN", "\xc2\xa0", "cycles", "0x" };
	g_autoptr(GRand) rand = g_rand_new_with_seed(2);

	for (int trial = 0; trial < 5000; trial++) {
		g_autoptr(GString) name = g_string_new(NULL);
		g_autoptr(Formula) f = formula_new();

		for (int n = 0; n <= trial % 5; n++)
			g_string_append(name, PICK(rand, parts));

		uint32_t term = formula_add_name(f, OP_NAME, name->str);
		formula_add(f, (struct term){ OP_MIN, { term, term } });

		g_autofree char *text = formula_print(f, FORMULA_MAX_BYTES);
		g_autoptr(Formula) back = parse(text);

		assert_int_equal(back->names->len, 1);
		assert_string_equal(back->names->pdata[0], name->str);
	}
}

static void damaged_text_parses_or_says_where_it_does_not(void **state)
{
	static const char bytes[] = "()@\\#,-=.e0 if\x80\xff\xc3\"'$";
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	struct grower g = { rand, texts, .on_a_host = true };
	int trials = 3000, refused = 0;

	for (int trial = 0; trial < trials; trial++) {
		g_autoptr(Formula) f = NULL;
		struct error err;

		draw_counts(&g);

		char *grown = grow(&g, 2).text;
		int len = (int)strlen(grown);

		for (int n = 0; n <= trial % 3; n++)
			grown[g_rand_int_range(rand, 0, len)] = PICK(rand, bytes);

		/* Of just this size, so that a read past its end is caught. */
		g_autofree char *text = g_strdup(grown);
		if (formula_parse(text, &f, &err) < 0) {
			assert_contains(err.text,
					g_utf8_validate(text, -1, NULL) ? "column " : "UTF-8");
			refused++;
			continue;
		}

		g_autofree char *printed = reprint(text), *again = reprint(printed);
		assert_string_equal(again, printed);
	}
	assert_in_range(refused, trials / 2, trials - 100);
}

static void a_mistake_has_its_file_metric_and_column(void **state)
{
	static const char *const cases[][2] = {
		{ "", "column 1: expected a number, a name or '(', but the formula ends" },
		{ "a +* b", "column 4: expected a number, a name or '(', not '*'" },
		{ "(a + b", "column 7: expected ')', but the formula ends" },
		{ "a b", "column 3: expected an operator, not 'b'" },
		{ "\\é × 2", "column 4: expected an operator, not '×'" },
		{ "1,000 * a", "column 2: expected an operator, not ','" },
		{ "a >= b", "column 4: expected a number, a name or '(', not '='" },
		{ "a if b", "column 7: expected 'else', but the formula ends" },
		{ "min(a)", "column 6: expected ',', not ')'" },
		{ "max(a, b, c)", "column 9: expected ')', not ','" },
		{ "has_event(1)", "column 11: expected a name, not '1'" },
		{ "2 * #smt", "column 5: unknown literal '#smt'; " },
		{ "1e999", "column 1: expected a number below 1e308" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Metric) m = metric_new(
			&(struct metric_source){ "mine", cases[i][0], .origin = "m.json" });
		g_autofree char *expected = g_strconcat("m.json: metric mine: ", cases[i][1], NULL);

		assert_contains(m->mistake, expected);
	}
}

static char *repeated(const char *format, int times, const char *end)
{
	GString *text = g_string_new(NULL);

	for (int i = 0; i < times; i++)
		g_string_append_printf(text, format, i);
	return g_string_free(g_string_append(text, end), FALSE);
}

static void deep_and_oversize_formulas_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "(", "nests deeper" },           { "-", "nests deeper" },
		{ "min(1,", "nests deeper" },      { "1 if 1 else ", "nests deeper" },
		{ "e%d+", "limit of 1000 names" }, { "1234567890123456+", "limit of 64 KiB" },
	};
	g_autofree char *flat = repeated("1+", 30000, "1");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = repeated(cases[i][0], 5000, "1");
		struct formula *f;
		struct error err;

		assert_int_equal(formula_parse(text, &f, &err), -EINVAL);
		assert_contains(err.text, cases[i][1]);
	}
	assert_gives(flat, (double[EVENTS]){ 0 }, 30001);
}

static double host_literal(void *ctx, const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(host_constants); i++)
		if (g_ascii_strcasecmp(host_constants[i].text, name) == 0)
			return host_constants[i].value;
	return NAN;
}

static int host_event(void *ctx, const char *name, const char **counter, double *scale,
		      struct error *err)
{
	for (int i = 0; i < EVENTS; i++) {
		if (strcmp(events[i][1], name) == 0) {
			*counter = events[i][1];
			*scale = i == EVENTS - 1 ? 4 : 1;
			return 0;
		}
	}
	return g_str_has_prefix(name, "UNC") ? error_set(err, -EXDEV, "%s is uncore", name)
					     : error_set(err, -ENOENT, "%s is unknown", name);
}

static const struct bind_target host = { "cpu_core", CPUID, host_literal, host_event };

static void define(struct library *l, const char *name, const char *formula, const char *pmu)
{
	library_add(l, metric_new(&(struct metric_source){ name, formula, .pmu = pmu }));
}

static void binding_keeps_the_values_of_an_independent_evaluator(void **state)
{
	static const struct constant scales[] = { { "", 1 },
						  { "100%", 100 },
						  { "2.5e-1MB/s", 0.25 } };
	g_autoptr(GRand) rand = g_rand_new_with_seed(4);
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	struct grower g = { rand, texts, .on_a_host = true };

	for (int trial = 0; trial < 1000; trial++) {
		g_autoptr(Library) l = library_new();

		draw_counts(&g);
		for (g.n_references = 0; g.n_references < REFERENCES; g.n_references++) {
			char *name = text_in(&g, "m%d", g.n_references);
			struct constant scale = PICK(rand, scales);
			struct tree t = grow(&g, 1 + trial % 3);

			library_add(l, metric_new(&(struct metric_source){
					       name, t.text, .scale_unit = scale.text }));
			g.references[g.n_references] = t.value;

			g_autoptr(Binding) b = metric_bind(l, name, &host);
			g_autoptr(Formula) bound = parse(b->text ? b->text : b->reason);

			assert_gives(b->text, g.counts, finite_or_nan(t.value * scale.value));
			assert_int_equal(b->events->len, bound->names->len);
		}
	}
}

static void only_the_branch_that_a_host_takes_must_work_there(void **state)
{
	/* The formula, its events, and the bound text or the reason. */
	static const char *const cases[][3] = {
		{ "cycles if #smt_on else absent", "cycles", "cycles" },
		{ "absent if has_event(absent) else 2 * 3", "", "6" },
		{ "UNC_X * #slots if #core_wide & absent else cycles", "cycles", "cycles" },
		{ "small if #core_wide else both", "cycles", "cycles + 1" },
		{ "d_ratio(absent, #core_wide) + source_count(duration_time)", "", "1" },
		{ "cycles if page-faults else absent", "cycles page-faults absent",
		  "absent is unknown" },
		{ "cycles * #slots", "cycles", "this host does not tell #slots" },
		{ "absent / source_count(UNC_X)", "absent UNC_X", "UNC_X is uncore" },
		{ "2 * small", "", "small is defined only for cpu_atom" },
		{ "memory", "",
		  "memory is for the uncore unit iMC, so it cannot belong to a function" },
	};
	g_autoptr(Library) l = library_new();

	define(l, "small", "cycles", "cpu_atom");
	define(l, "memory", "cycles", "iMC");
	define(l, "both", "cycles + 1", "cpu_core");
	define(l, "both", "cycles + 2", "cpu_atom");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		define(l, "m", cases[i][0], NULL);

		g_autoptr(Binding) b = metric_bind(l, "m", &host);

		assert_string_equal(b->text ? b->text : b->reason, cases[i][2]);
		assert_int_equal(b->status, b->text ? METRIC_AVAILABLE : METRIC_UNAVAILABLE);
		g_ptr_array_add(b->events, NULL);

		g_autofree char *names = g_strjoinv(" ", (char **)b->events->pdata);
		assert_string_equal(names, cases[i][1]);
	}
}

/* Each of m0 to m(n - 1) is the format, with the number of the next. */
static void assert_chain(const char *format, int n, const char *last, enum metric_status status,
			 const char *reason)
{
	g_autoptr(Library) l = library_new();

	for (int i = 0; i <= n; i++) {
		g_autofree char *name = g_strdup_printf("m%d", i);
		g_autofree char *text = g_strdup_printf(format, i + 1, i + 1);

		define(l, name, i < n ? text : last, NULL);
	}

	g_autoptr(Binding) b = metric_bind(l, "m0", &host);
	assert_int_equal(b->status, status);
	assert_contains(b->text ? b->text : b->reason, reason);
}

static void cycles_and_runaway_references_are_refused(void **state)
{
	g_autofree char *wide = repeated("cycles+", 9000, "m%d");

	assert_chain("m%d", 0, "m0 + 1", METRIC_INVALID, "cycle: m0 -> m0");
	assert_chain("m%d", 2, "1 if 1 else m1", METRIC_INVALID, "cycle: m1 -> m2 -> m1");
	assert_chain("m%d", 1, "1 +", METRIC_INVALID, "metric m1: column 4");
	assert_chain("m%d", BIND_MAX_REFERENCE_DEPTH, "cycles", METRIC_AVAILABLE, "cycles");
	assert_chain("m%d", 1500, "cycles", METRIC_INVALID, "nest deeper");
	assert_chain("m%d + m%d", 30, "cycles", METRIC_UNAVAILABLE, "limit of 4096 bytes");
	assert_chain("m%d + m%d", 30, "1", METRIC_AVAILABLE, "1073741824");
	assert_chain(wide, 8, "1", METRIC_INVALID, "limit of 100000 terms");
}

RUN_TESTS(TEST(random_formulas_have_the_values_of_an_independent_evaluator),
	  TEST(operators_bind_as_in_perf), TEST(any_name_survives_printing),
	  TEST(damaged_text_parses_or_says_where_it_does_not),
	  TEST(a_mistake_has_its_file_metric_and_column),
	  TEST(deep_and_oversize_formulas_are_refused),
	  TEST(binding_keeps_the_values_of_an_independent_evaluator),
	  TEST(only_the_branch_that_a_host_takes_must_work_there),
	  TEST(cycles_and_runaway_references_are_refused))
