/*
 * What surrounds a batch's protobuf, on the wire and in a recording: a header with the format's
 * version and the length, then one zstd frame with a checksum.
 *
 * Failures: -ENODATA cut short, -EBADMSG damaged, -EMSGSIZE over a limit, -EPROTO newer version.
 */
#pragma once

#include <glib.h>

#include "base/error.h"

#define ENVELOPE_VERSION 1
#define ENVELOPE_HEADER_BYTES 20
#define ENVELOPE_MAX_BYTES (16 << 20)
#define ENVELOPE_MAX_CONTENT_BYTES (64 << 20)

int envelope_seal(const void *content, size_t len, GBytes **out, struct error *err);
/* Finds the size of the envelope that data starts with, and checks that all of it is there. */
int envelope_measure(const void *data, size_t len, size_t *size, struct error *err);
/* data must be exactly one envelope. */
int envelope_open(const void *data, size_t len, GBytes **content, struct error *err);
/* What envelope_open() would allocate; 0 if it would fail before that. */
size_t envelope_content_bytes(const void *data, size_t len);
/* The offset of the first thing in data that starts like an envelope, or len. */
size_t envelope_find(const void *data, size_t len);
/* The failure for more than ENVELOPE_MAX_BYTES, for those who stop reading there. */
int envelope_oversized(struct error *err);
