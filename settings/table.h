/* The one table of settings, in parts by topic, and what their readers share. */
#pragma once

#include "settings/settings.h"

#define FOR_SAMPLING (FOR_AGENT | FOR_RECORD)
#define FOR_COUNTING (FOR_SAMPLING | FOR_METRICS | FOR_STAT)

struct setting {
	struct flag flag;
	int (*set)(struct settings *s, const char *value, struct error *err);
	unsigned int audience;
};

/* Each ends with a NULL name. */
extern const struct setting delivery_settings[], sampling_settings[], label_settings[];

int setting_text(char **field, const char *value, struct error *err);
int setting_file(const struct settings *s, char **field, const char *value, struct error *err);
int setting_switch(const struct settings *s, const char *value, bool *out, struct error *err);
/* From least to 1024GiB. */
int setting_bytes(const char *value, const char *least, uint64_t *out, struct error *err);
/* wanted ends the message "'URL' is not ". */
int setting_check_url(const char *value, const char *wanted, struct error *err);
/* New texts: where this setting is being given, for messages; and a file that it names. */
char *setting_place(const struct settings *s, const char *setting);
char *setting_path(const struct settings *s, const char *value);
