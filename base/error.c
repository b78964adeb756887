#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
}

void error_prefix(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *context = g_strdup_vprintf(fmt, args);
	va_end(args);
	g_autofree char *cause = g_strdup(err->text);
	error_format(err, "%s: %s", context, cause);
}

int error_format_errno(struct error *err, const char *fmt, ...)
{
	int errnum = errno;
	va_list args;

	va_start(args, fmt);
	g_autofree char *action = g_strdup_vprintf(fmt, args);
	va_end(args);
	error_format(err, "%s: %s", action, g_strerror(errnum));
	return errnum;
}
