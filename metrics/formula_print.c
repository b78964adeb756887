/* Terms to text, which perf would read the same way. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "metrics/formula.h"

#define RANK_IF 0
#define RANK_OPERAND 7

struct piece {
	char *text;
	unsigned int rank;
};

static void clear_piece(void *piece)
{
	g_free(((struct piece *)piece)->text);
}

static void put_number(GString *out, double number)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	if (g_ascii_strtod(g_ascii_formatd(text, sizeof(text), "%.15g", number), NULL) != number)
		g_ascii_dtostr(text, sizeof(text), number);
	g_string_append(out, isnan(number) ? "NaN" : text);
	g_string_replace(out, "e+", "e", 0);
}

static bool reads_as_a_name(const char *name)
{
	for (enum op op = 0; op < OP_COUNT; op++)
		if (g_strcmp0(op_syntax[op].text, name) == 0)
			return false;
	return strcmp(name, "else") != 0 && strcmp(name, "NaN") != 0 && *name != '.' &&
	       !g_ascii_isdigit(*name);
}

static void put_name(GString *out, const char *name)
{
	size_t slashes = 0;

	for (const char *c = name; *c; c++)
		slashes += *c == '/';
	for (const char *c = name; *c; c++) {
		bool starts_character = (*c & 0xc0) != 0x80;
		bool plain = g_ascii_isalnum(*c) || strchr("_.:?", *c) || !starts_character;

		/* An @ that nothing closes would take a comma after the name for its own. */
		if (*c == '/' && slashes % 2 == 0) {
			g_string_append_c(out, '@');
			continue;
		}
		if (!plain || (c == name && !reads_as_a_name(name)))
			g_string_append_c(out, '\\');
		g_string_append_c(out, *c);
	}
}

static void put(GString *out, const char *before, const struct piece *p, unsigned int least_rank)
{
	g_string_append_printf(out, p->rank < least_rank ? "%s(%s)" : "%s%s", before, p->text);
}

/* Returns the rank of what it wrote. */
static unsigned int put_operation(GString *out, const struct term *t, const struct piece *pieces)
{
	const struct piece *a = &pieces[t->args[0]], *b = &pieces[t->args[1]];
	const struct syntax *s = &op_syntax[t->op];

	if (t->op == OP_IF) {
		put(out, "", a, RANK_IF + 1);
		put(out, " if ", b, RANK_IF + 1);
		put(out, " else ", &pieces[t->args[2]], RANK_IF);
		return RANK_IF;
	}
	if (s->rank) {
		put(out, "", a, s->rank);
		g_string_append_printf(out, " %s", s->text);
		put(out, " ", b, s->rank + 1);
		return s->rank;
	}
	if (t->op == OP_NEGATE) {
		put(out, "-", a, RANK_OPERAND);
		return RANK_OPERAND;
	}
	g_string_append(out, s->text);
	put(out, "(", a, RANK_IF + 1);
	put(out, ", ", b, RANK_IF + 1);
	g_string_append_c(out, ')');
	return RANK_OPERAND;
}

static struct piece print_term(const struct formula *f, const struct term *t, const GArray *pieces)
{
	GString *out = g_string_new(NULL);
	unsigned int rank = RANK_OPERAND;

	if (t->op == OP_NUMBER) {
		put_number(out, t->number);
	} else if (t->op == OP_NAME) {
		put_name(out, f->names->pdata[t->name]);
	} else if (t->op == OP_LITERAL) {
		g_string_append(out, f->names->pdata[t->name]);
	} else if (t->op < OP_NEGATE) {
		g_string_append_printf(out, "%s(", op_syntax[t->op].text);
		put_name(out, f->names->pdata[t->name]);
		g_string_append_c(out, ')');
	} else {
		rank = put_operation(out, t, ARRAY_AT(pieces, const struct piece, 0));
	}
	return (struct piece){ g_string_free(out, FALSE), rank };
}

char *formula_print(const struct formula *f, size_t max_bytes)
{
	g_autoptr(GArray) pieces = ARRAY_OF(struct piece);

	g_array_set_clear_func(pieces, clear_piece);
	ARRAY_EACH(const struct term, t, f->terms) {
		struct piece piece = print_term(f, t, pieces);

		g_array_append_val(pieces, piece);
		if (strlen(piece.text) > max_bytes)
			return NULL;
	}
	return g_steal_pointer(&ARRAY_AT(pieces, struct piece, pieces->len - 1)->text);
}
