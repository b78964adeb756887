/* Text to terms. perf skips characters that it does not know; here they are errors. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "metrics/events.h"
#include "metrics/formula.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.:@?"
#define FAILED UINT32_MAX

enum token {
	TOKEN_END,
	TOKEN_NUMBER,
	TOKEN_NAME,
	TOKEN_LITERAL,
	TOKEN_OTHER, /* one character */
};

struct parser {
	const char *text;
	enum token token;
	const char *start, *end; /* of the token */
	unsigned int nesting;
	struct formula *formula;
	struct error *err;
};

static const char *end_of_number(const char *p)
{
	size_t whole = strspn(p, G_CSET_DIGITS);
	size_t fraction = p[whole] == '.' ? strspn(p + whole + 1, G_CSET_DIGITS) : 0;

	if (whole + fraction == 0)
		return p;
	p += whole + (p[whole] == '.') + fraction;
	if (*p != 'e' && *p != 'E')
		return p;

	const char *exponent = p + 1 + (p[1] == '-' || p[1] == '+');
	return g_ascii_isdigit(*exponent) ? exponent + strspn(exponent, G_CSET_DIGITS) : p;
}

/* perf needs a backslash before a name's , = and -. Between two @ they mean nothing else. */
static const char *end_of_name(const char *p)
{
	/* And page-faults is an event to anyone but perf. */
	p += generic_event_prefix(p);
	for (bool in_terms = false; *p; p++) {
		if (*p == '\\' && p[1])
			p = g_utf8_next_char(p + 1) - 1;
		else if (!strchr(NAME_CHARACTERS, *p) && !(in_terms && strchr(",=-", *p)))
			break;
		else if (*p == '@')
			in_terms = !in_terms;
	}
	return p;
}

static void advance(struct parser *p)
{
	const char *at = p->end;

	while (g_unichar_isspace(g_utf8_get_char(at)))
		at = g_utf8_next_char(at);

	const char *number = end_of_number(at), *name = end_of_name(at);
	p->start = at;
	p->end = MAX(number, name);
	if (!*at) {
		p->token = TOKEN_END;
	} else if (*at == '#') {
		p->token = TOKEN_LITERAL;
		p->end = end_of_name(at + 1);
	} else if (p->end == at) {
		p->token = TOKEN_OTHER;
		p->end = g_utf8_next_char(at);
	} else {
		p->token = number >= name ? TOKEN_NUMBER : TOKEN_NAME;
	}
}

static bool sees(const struct parser *p, const char *text)
{
	return text && (size_t)(p->end - p->start) == strlen(text) &&
	       g_str_has_prefix(p->start, text);
}

static bool take(struct parser *p, const char *text)
{
	if (!sees(p, text))
		return false;
	advance(p);
	return true;
}

/* Puts the token's place in front of what the error says. */
static uint32_t here(const struct parser *p)
{
	return error_wrap(p->err, FAILED, "column %ld",
			  g_utf8_pointer_to_offset(p->text, p->start) + 1);
}

static uint32_t expected(const struct parser *p, const char *what)
{
	g_autofree char *token = g_strndup(p->start, (size_t)(p->end - p->start));
	g_autofree char *shown = text_fit(token, 60);

	if (p->token == TOKEN_END)
		error_format(p->err, "expected %s, but the formula ends", what);
	else
		error_format(p->err, "expected %s, not '%s'", what, shown);
	return here(p);
}

static uint32_t parse_name(struct parser *p, enum op op)
{
	g_autoptr(GString) name = g_string_new(NULL);

	if (p->token != TOKEN_NAME || sees(p, "if") || sees(p, "else"))
		return expected(p, op == OP_NAME ? "a number, a name or '('" : "a name");
	for (const char *c = p->start; c < p->end; c++) {
		bool escaped = *c == '\\';

		c += escaped;
		g_string_append_c(name, *c == '@' && !escaped ? '/' : *c);
	}

	uint32_t term = formula_add_name(p->formula, op, name->str);

	if (p->formula->names->len > FORMULA_MAX_NAMES) {
		error_format(p->err, "it passes the limit of %d names", FORMULA_MAX_NAMES);
		return here(p);
	}
	advance(p);
	return term;
}

static uint32_t parse_literal(struct parser *p)
{
	g_autofree char *name = g_ascii_strdown(p->start, p->end - p->start);

	if (!g_strv_contains(formula_literals, name)) {
		g_autofree char *hint = text_suggest(name, formula_literals);

		error_format(p->err, "unknown literal '%.60s'; %s", name, hint);
		return here(p);
	}
	advance(p);
	return formula_add_name(p->formula, OP_LITERAL, name);
}

static uint32_t parse_number(struct parser *p)
{
	double number = p->token == TOKEN_NUMBER ? g_ascii_strtod(p->start, NULL) : NAN;

	if (isinf(number))
		return expected(p, "a number below 1e308");
	advance(p);
	return formula_add(p->formula, (struct term){ .op = OP_NUMBER, .number = number });
}

/* NOLINTBEGIN(misc-no-recursion): nested() bounds it */
static uint32_t parse_conditional(struct parser *p);

static uint32_t nested(struct parser *p, uint32_t (*parse)(struct parser *p))
{
	if (p->nesting == FORMULA_MAX_NESTING) {
		error_format(p->err, "it nests deeper than the limit of %d levels",
			     FORMULA_MAX_NESTING);
		return here(p);
	}
	p->nesting++;

	uint32_t term = parse(p);
	p->nesting--;
	return term;
}

/* Passes term on if it was parsed and this character follows it. */
static uint32_t then(struct parser *p, uint32_t term, char c)
{
	char text[] = { c, 0 }, quoted[] = { '\'', c, '\'', 0 };

	return term == FAILED || take(p, text) ? term : expected(p, quoted);
}

static uint32_t parse_call(struct parser *p, enum op op)
{
	struct term call = { .op = op };

	if (!take(p, "("))
		return expected(p, "'('");
	if (op_syntax[op].arity == 0)
		return then(p, parse_name(p, op), ')');
	for (int i = 0; i < 2; i++) {
		call.args[i] = then(p, nested(p, parse_conditional), i ? ')' : ',');
		if (call.args[i] == FAILED)
			return FAILED;
	}
	return formula_add(p->formula, call);
}

static uint32_t parse_operand(struct parser *p)
{
	static const enum op functions[] = { OP_MIN,       OP_MAX,          OP_D_RATIO,
					     OP_HAS_EVENT, OP_SOURCE_COUNT, OP_CPUID };

	if (take(p, "("))
		return then(p, nested(p, parse_conditional), ')');
	if (take(p, "-")) {
		uint32_t operand = nested(p, parse_operand);

		return operand == FAILED
			       ? FAILED
			       : formula_add(p->formula, (struct term){ OP_NEGATE, { operand } });
	}
	for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
		if (take(p, op_syntax[functions[i]].text))
			return parse_call(p, functions[i]);
	if (p->token == TOKEN_NUMBER || sees(p, "NaN"))
		return parse_number(p);
	return p->token == TOKEN_LITERAL ? parse_literal(p) : parse_name(p, OP_NAME);
}

static enum op take_operator(struct parser *p, unsigned int least_rank)
{
	enum op op = 0;

	while (op < OP_COUNT && !(op_syntax[op].rank >= least_rank && take(p, op_syntax[op].text)))
		op++;
	return op;
}

static uint32_t parse_operators(struct parser *p, unsigned int least_rank)
{
	uint32_t left = parse_operand(p);
	enum op op;

	while (left != FAILED && (op = take_operator(p, least_rank)) != OP_COUNT) {
		uint32_t right = parse_operators(p, op_syntax[op].rank + 1);

		left = right == FAILED
			       ? FAILED
			       : formula_add(p->formula, (struct term){ op, { left, right } });
	}
	return left;
}

static uint32_t parse_conditional(struct parser *p)
{
	struct term term = { OP_IF, { parse_operators(p, 1) } };

	if (term.args[0] == FAILED || !take(p, "if"))
		return term.args[0];
	term.args[1] = parse_operators(p, 1);
	if (term.args[1] == FAILED)
		return FAILED;
	term.args[2] = take(p, "else") ? nested(p, parse_conditional) : expected(p, "'else'");
	return term.args[2] == FAILED ? FAILED : formula_add(p->formula, term);
}
/* NOLINTEND(misc-no-recursion) */

int formula_parse(const char *text, struct formula **out, struct error *err)
{
	g_autoptr(Formula) f = formula_new();
	struct parser p = { .text = text, .end = text, .formula = f, .err = err };

	if (strnlen(text, FORMULA_MAX_BYTES + 1) > FORMULA_MAX_BYTES)
		return error_set(err, -EINVAL, "it is longer than a formula's limit of %d KiB",
				 FORMULA_MAX_BYTES >> 10);
	if (!g_utf8_validate(text, -1, NULL))
		return error_set(err, -EINVAL, "it is not UTF-8");
	advance(&p);
	if (parse_conditional(&p) == FAILED)
		return -EINVAL;
	if (p.token != TOKEN_END) {
		expected(&p, "an operator");
		return -EINVAL;
	}
	*out = g_steal_pointer(&f);
	return 0;
}
