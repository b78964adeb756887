#include "agent/names/skid.h"

#include <glib.h>
#include <string.h>

/* The calls that the few hundred cycles of a skid can have entered. */
#define MOST_CALLS 3

size_t skid_undo(struct frame *frames, size_t depth, const struct frame *exact)
{
	size_t dropped = 0;

	/* The thread has entered the kernel since. */
	while (!exact->kernel && dropped < depth && frames[dropped].kernel)
		dropped++;
	/* If it is not among these, it has returned, and they are its callers. */
	for (size_t i = dropped; i < MIN(depth, dropped + MOST_CALLS + 1); i++) {
		if (frame_same_module(&frames[i], exact) && frames[i].start == exact->start) {
			dropped = i + 1;
			break;
		}
	}
	memmove(frames + 1, frames + dropped, (depth - dropped) * sizeof(*frames));
	frames[0] = *exact;
	return depth - dropped + 1;
}
