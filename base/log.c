#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static atomic_bool progress_shown;

G_GNUC_PRINTF(3, 0)
static void emit(const char *level, const char *end, const char *fmt, va_list args)
{
	g_autofree char *raw = g_strdup_vprintf(fmt, args);
	g_autofree char *text = text_printable(raw);

	log_progress_end();
	fprintf(stderr, "%s: %s%s%s", program_invocation_short_name, level, text, end);
}

void log_info(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	emit("", "\n", fmt, args);
	va_end(args);
}

void log_warn(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	emit("warning: ", "\n", fmt, args);
	va_end(args);
}

int log_fail(const struct error *err, enum status status)
{
	log_info("%s", err->text);
	return (int)status;
}

void log_progress(const char *fmt, ...)
{
	va_list args;

	if (!isatty(STDERR_FILENO))
		return;
	va_start(args, fmt);
	emit("", "", fmt, args);
	va_end(args);
	progress_shown = true;
}

void log_progress_end(void)
{
	if (atomic_exchange(&progress_shown, false))
		fputs("\r\033[K", stderr);
}
