/* The names that labels may have, and conditions on their values. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define LABEL_MAX_NAME 64
#define LABEL_MAX_VALUE 256
#define CONTAINER_ID_LEN 12 /* as a label has it */
#define CONTAINER_FULL_ID_LEN 64
#define HEX_DIGITS "0123456789abcdef"

/* The labels that the agent sets by itself, NULL-terminated. */
extern const char *const builtin_labels[];
/* Those that it takes from a pod. */
extern const char *const kubernetes_labels[];

/* Fails with -EINVAL unless name is an identifier that no field of a report's rows has. */
int label_check_name(const char *name, struct error *err);

/* A copy of at most len bytes of any text, as valid UTF-8 that is not too long for a value. */
char *label_value_of(const char *text, size_t len);

/* A condition on one label. A label that is missing has the value "". */
struct label_test {
	char *name, *value;
	bool negated;
	GRegex *regex; /* value as a pattern for the whole label, or NULL for equality */
};

/* "K=V", "K!=V", "K=~REGEX" or "K!~REGEX". Fails with -EINVAL. */
int label_test_parse(const char *text, struct label_test *out, struct error *err);
/* value need not be UTF-8. */
bool label_test_holds(const struct label_test *test, const char *value);
/* Fails with -E2BIG if, on this thread and since the last call, a match was given up as none. */
int label_tests_check(struct error *err);
void label_test_clear(struct label_test *test);
