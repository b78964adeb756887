/* The settings that copy variables into labels, and choose samples by label or cgroup. */
#pragma once

#include "settings/settings.h"

/* These fail with -EINVAL. */
int rule_parse(const char *text, struct rule *out, struct error *err);
/* "VARIABLE" or "LABEL=VARIABLE". */
int env_label_parse(const char *text, struct env_label *out, struct error *err);
int pod_label_parse(const char *text, struct env_label *out, struct error *err);
/* Checks what depends on all the labels that s gives. */
int labeling_check(const struct settings *s, struct error *err);

void rule_clear(void *rule);
void env_label_clear(void *env_label);
