/* Takes a stack back from an interrupt to the event that caused it. */
#pragma once

#include <stddef.h>

#include "agent/names/frame.h"

/*
 * frames has the innermost first, and room for one more. exact is where the CPU says that the
 * event happened, and becomes the innermost. Returns the new depth.
 */
size_t skid_undo(struct frame *frames, size_t depth, const struct frame *exact);
