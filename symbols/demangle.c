#include "symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "symbols/function.h"

/* With parameters, so that overloads stay apart. */
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI)

struct output {
	GString *text;
	jmp_buf full;
};

/* A few more bytes of a name can double what it spells out, and libiberty has no way to stop. */
static void append(const char *piece, size_t len, void *output)
{
	struct output *out = output;

	g_string_append_len(out->text, piece, (gssize)MIN(len, FUNCTION_MAX_NAME - out->text->len));
	if (out->text->len == FUNCTION_MAX_NAME)
		longjmp(out->full, 1);
}

static void spell_out(const char *name, struct output *out)
{
	if (setjmp(out->full) || rust_demangle_callback(name, OPTIONS, append, out))
		return;
	g_string_truncate(out->text, 0);
	if (!cplus_demangle_v3_callback(name, OPTIONS, append, out))
		g_string_assign(out->text, name);
}

char *demangle(const char *name)
{
	size_t len = strcspn(name, "@");
	g_autofree char *bare = g_strndup(name, len);
	struct output out = { g_string_new(NULL) };

	spell_out(bare, &out);
	return g_string_free(g_string_append(out.text, name + len), FALSE);
}
