/* What this host is, and whether it lets us profile. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Each fails with the cause and the remedy. */
int host_check_privileges(struct error *err);
int host_check_btf(struct error *err);

bool host_may_trace(void);
/* Whether other users' executables can be opened for their names. */
bool host_can_read_processes(void);
/* Warns of the lesser capabilities that are missing, and of what that costs. */
void host_tell_of_lacks(void);
/* Raises the soft limit on open files, if it is too low for this many perf events. */
void host_allow_files(unsigned int events);
/* Raises it by so many, for events that come on top of those. */
void host_allow_more_files(unsigned int events);

char *host_cpu_model(void);
/* The model in the text of /proc/cpuinfo, or NULL. */
char *cpu_model_parse(const char *cpuinfo);
