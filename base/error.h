/* Functions return zero or a negative errno, and describe a failure in a caller-owned error. */
#pragma once

#include <errno.h>
#include <glib.h>

struct error {
	char text[1024];
};

/* The programs' exit statuses, which scripts rely on. */
enum status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_REGRESSION = 3,
	STATUS_NO_DATA = 4,
};

void error_format(struct error *err, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
void error_prefix(struct error *err, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
int error_format_errno(struct error *err, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

static inline int error_code(int errnum)
{
	return errnum > 0 ? -errnum : -EIO;
}

/* Macros, so that compilers and linters see which value comes back. */
#define error_set(err, rc, ...) (error_format(err, __VA_ARGS__), (rc))
/* Puts "context: " in front of what err says. */
#define error_wrap(err, rc, ...) (error_prefix(err, __VA_ARGS__), (rc))
/* Describes errno after the text, and gives -errno. */
#define error_sys(err, ...) error_code(error_format_errno(err, __VA_ARGS__))
