/* A formula's terms, and their values. */
#include "metrics/formula.h"

#include <math.h>

#include "base/array.h"

#define NO_NAME (-1)

const struct syntax op_syntax[OP_COUNT] = {
	[OP_SOURCE_COUNT] = { "source_count" },
	[OP_HAS_EVENT] = { "has_event" },
	[OP_CPUID] = { "strcmp_cpuid_str" },
	[OP_NEGATE] = { "-", 1 },
	[OP_OR] = { "|", 2, 1 },
	[OP_XOR] = { "^", 2, 2 },
	[OP_AND] = { "&", 2, 3 },
	[OP_LESS] = { "<", 2, 4 },
	[OP_GREATER] = { ">", 2, 4 },
	[OP_ADD] = { "+", 2, 5 },
	[OP_SUBTRACT] = { "-", 2, 5 },
	[OP_MULTIPLY] = { "*", 2, 6 },
	[OP_DIVIDE] = { "/", 2, 6 },
	[OP_REMAINDER] = { "%", 2, 6 },
	[OP_MIN] = { "min", 2 },
	[OP_MAX] = { "max", 2 },
	[OP_D_RATIO] = { "d_ratio", 2 },
	[OP_IF] = { "if", 3 },
};

const char *const formula_literals[] = {
	"#smt_on",    "#core_wide",    "#slots",    "#num_cpus", "#num_cpus_online",
	"#num_cores", "#num_packages", "#num_dies", "#has_pmem", "#system_tsc_freq",
	NULL,
};

struct formula *formula_new(void)
{
	struct formula *f = g_new(struct formula, 1);

	*f = (struct formula){ ARRAY_OF(struct term), g_ptr_array_new_with_free_func(g_free) };
	return f;
}

uint32_t formula_add(struct formula *f, struct term term)
{
	g_array_append_val(f->terms, term);
	return f->terms->len - 1;
}

uint32_t formula_add_name(struct formula *f, enum op op, const char *name)
{
	guint index;

	if (!g_ptr_array_find_with_equal_func(f->names, name, g_str_equal, &index)) {
		index = f->names->len;
		g_ptr_array_add(f->names, g_strdup(name));
	}
	return formula_add(f, (struct term){ .op = op, .name = index });
}

uint32_t formula_add_number(struct formula *f, double number)
{
	return formula_add(f, (struct term){ .op = OP_NUMBER, .number = number });
}

/* What depends on a counter passes for a fault here, so that only constants decide. */
uint32_t formula_add_folded(struct formula *f, struct term t)
{
	struct outcome args[3] = { 0 };

	for (unsigned int i = 0; i < op_syntax[t.op].arity; i++) {
		const struct term *arg = ARRAY_AT(f->terms, struct term, t.args[i]);

		args[i] = (struct outcome){ arg->number, arg->op == OP_NUMBER && !isnan(arg->number)
								 ? FAULT_NONE
								 : FAULT_NOT_A_NUMBER };
	}
	if (t.op == OP_IF && !args[1].fault)
		return t.args[args[1].value != 0 ? 0 : 2];

	struct outcome folded = formula_apply(t.op, args);
	return folded.fault ? formula_add(f, t) : formula_add_number(f, folded.value);
}

struct formula *formula_prune(const struct formula *f, uint32_t root)
{
	const struct term *terms = ARRAY_AT(f->terms, struct term, 0);
	g_autofree bool *live = g_new0(bool, root + 1);
	g_autofree uint32_t *now_at = g_new0(uint32_t, root + 1);
	struct formula *out = formula_new();

	live[root] = true;
	for (uint32_t i = root + 1; i-- > 0;)
		for (unsigned int a = 0; live[i] && a < op_syntax[terms[i].op].arity; a++)
			live[terms[i].args[a]] = true;
	for (uint32_t i = 0; i <= root; i++) {
		struct term t = terms[i];

		for (unsigned int a = 0; a < op_syntax[t.op].arity; a++)
			t.args[a] = now_at[t.args[a]];
		if (live[i])
			now_at[i] = t.op >= OP_NAME && t.op < OP_NEGATE
					    ? formula_add_name(out, t.op, f->names->pdata[t.name])
					    : formula_add(out, t);
	}
	return out;
}

void formula_free(struct formula *f)
{
	if (!f)
		return;
	g_array_unref(f->terms);
	g_ptr_array_unref(f->names);
	g_free(f);
}

bool formula_is_bound(const struct formula *f)
{
	ARRAY_EACH(const struct term, t, f->terms) {
		if (t->op > OP_NAME && t->op < OP_NEGATE)
			return false;
	}
	return true;
}

static struct outcome known(double value)
{
	return isfinite(value) ? (struct outcome){ value }
			       : (struct outcome){ NAN, FAULT_NOT_A_NUMBER };
}

static double arithmetic(enum op op, double a, double b)
{
	switch (op) {
	case OP_NEGATE:
		return -a;
	case OP_OR:
		return a != 0 || b != 0;
	case OP_XOR:
		return (a != 0) != (b != 0);
	case OP_AND:
		return a != 0 && b != 0;
	case OP_LESS:
		return a < b;
	case OP_GREATER:
		return a > b;
	case OP_ADD:
		return a + b;
	case OP_SUBTRACT:
		return a - b;
	case OP_MULTIPLY:
		return a * b;
	case OP_DIVIDE:
	case OP_D_RATIO:
		return a / b;
	case OP_REMAINDER:
		return fmod(trunc(a), trunc(b));
	case OP_MIN:
		return fmin(a, b);
	case OP_MAX:
		return fmax(a, b);
	default:
		g_assert_not_reached();
	}
}

static bool is(struct outcome o, bool truth)
{
	return !o.fault && (o.value != 0) == truth;
}

struct outcome formula_apply(enum op op, const struct outcome *args)
{
	struct outcome a = args[0], b = args[op != OP_NEGATE];

	if (op == OP_IF)
		return b.fault ? b : args[b.value != 0 ? 0 : 2];
	if (op == OP_OR && (is(a, true) || is(b, true)))
		return known(1);
	if ((op == OP_AND && (is(a, false) || is(b, false))) || (op == OP_D_RATIO && is(b, false)))
		return known(0);
	if (a.fault || b.fault)
		return a.fault ? a : b;
	if ((op == OP_DIVIDE && b.value == 0) || (op == OP_REMAINDER && trunc(b.value) == 0))
		return (struct outcome){ NAN, FAULT_DIVISION };

	struct outcome result = known(arithmetic(op, a.value, b.value));

	result.negative_divisors = a.negative_divisors + b.negative_divisors +
				   ((op == OP_DIVIDE || op == OP_D_RATIO) && b.value < 0);
	return result;
}

void formula_evaluate_terms(const struct formula *f, const double *values, struct outcome *all)
{
	struct outcome *next = all;

	ARRAY_EACH(const struct term, t, f->terms) {
		struct outcome args[] = { all[t->args[0]], all[t->args[1]], all[t->args[2]] };

		if (t->op <= OP_NAME)
			*next++ = known(t->op == OP_NAME ? values[t->name] : t->number);
		else
			*next++ = formula_apply(t->op, args);
	}
}

struct outcome formula_evaluate(const struct formula *f, const double *values)
{
	g_autofree struct outcome *all = g_new0(struct outcome, f->terms->len);

	formula_evaluate_terms(f, values, all);
	return all[f->terms->len - 1];
}

/* Fails if both have a numerator, or both a denominator. */
static bool multiply(struct ratio a, struct ratio b, struct ratio *out)
{
	*out = (struct ratio){ a.scale * b.scale, MAX(a.numerator, b.numerator),
			       MAX(a.denominator, b.denominator) };
	return MIN(a.numerator, b.numerator) == NO_NAME &&
	       MIN(a.denominator, b.denominator) == NO_NAME;
}

bool formula_as_ratio(const struct formula *f, struct ratio *out)
{
	g_autofree struct ratio *all = g_new0(struct ratio, f->terms->len);
	struct ratio *next = all;

	ARRAY_EACH(const struct term, t, f->terms) {
		struct ratio a = all[t->args[0]], b = all[t->args[1]];

		if (t->op == OP_DIVIDE)
			b = (struct ratio){ 1 / b.scale, b.denominator, b.numerator };
		if (t->op == OP_NUMBER)
			*next = (struct ratio){ t->number, NO_NAME, NO_NAME };
		else if (t->op == OP_NAME)
			*next = (struct ratio){ 1, (int)t->name, NO_NAME };
		else if ((t->op != OP_MULTIPLY && t->op != OP_DIVIDE) || !multiply(a, b, next))
			return false;
		if (!isnormal(next++->scale))
			return false;
	}
	*out = all[f->terms->len - 1];
	return out->numerator != NO_NAME && out->denominator != NO_NAME &&
	       out->numerator != out->denominator;
}
