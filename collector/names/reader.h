/*
 * Reads debug files in a child process with limits on its time and memory, so that a damaged one
 * costs nothing but its own names. The child is this same program, started anew.
 *
 * Both calls block, on any thread. They fail with -ENOEXEC where the file is at fault, and with
 * -ECANCELED soon after *stop is set.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "collector/names/index.h"

/* Call first in main(). In such a child it does the work, and exits. */
void reader_run_if_child(int argc, char **argv);

/* Fails for a file that is of no use. */
int reader_survey(int fd, const atomic_bool *stop, struct debug_file *out, struct error *err);
/*
 * supplement_fd may be -1. Where only the DWARF is beyond reading, the names still come. Fails with
 * -ENODATA if there are none, as in a library of tables.
 */
int reader_index(int fd, int supplement_fd, const atomic_bool *stop, GBytes **out,
		 struct error *err);
