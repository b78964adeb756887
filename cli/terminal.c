#include "cli/terminal.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/units.h"

#define NARROWEST 20
#define USUAL_HEIGHT 24

size_t terminal_width(void)
{
	const char *columns = g_getenv("COLUMNS");
	struct winsize size = { 0 };
	struct error unused;
	int64_t width = 0, asked;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
		width = size.ws_col;
	/* The variable can be stale, so it never widens a terminal. */
	if (columns && parse_integer(columns, 1, UINT16_MAX, &asked, &unused) == 0)
		width = width ? MIN(width, asked) : asked;
	return width ? (size_t)MAX(width, NARROWEST) : 0;
}

size_t terminal_height(void)
{
	struct winsize size = { 0 };

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row
									   : USUAL_HEIGHT;
}

int terminal_print(const GString *text, struct error *err)
{
	if (fwrite(text->str, 1, text->len, stdout) != text->len || fflush(stdout) != 0)
		return error_sys(err, "cannot write the output");
	return 0;
}

int terminal_wants_json(const GArray *flags, bool *as_json, struct error *err)
{
	const char *format = params_get(flags, "format");

	*as_json = g_strcmp0(format, "json") == 0;
	if (format && !*as_json && strcmp(format, "table") != 0)
		return error_set(err, -EINVAL, "unknown format '%s'; choose from table, json",
				 format);
	return 0;
}
