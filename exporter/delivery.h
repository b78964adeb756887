/* How delivery has gone since the start. Plain data. */
#pragma once

#include <stdint.h>

#include "exporter/ledger.h"

struct delivery {
	uint64_t delivered, delivered_bytes, dropped;
	uint64_t failures; /* of single uploads */
	unsigned int waiting;
	int64_t last_unix_ns;     /* 0 until a batch is delivered */
	int64_t failing_since_ns; /* monotonic; 0 unless the last upload failed */
	char failure[256];        /* that one's cause, as a printable line */
	uint64_t drops[DROP_REASONS];
	unsigned int in_memory; /* of those that wait: the ones that are not on disk */
	unsigned int saving;    /* of those: the ones that are on their way there */
	uint64_t spool_bytes;
};
