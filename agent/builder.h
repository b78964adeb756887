/* Fills one batch with samples: names their frames, labels them, and judges their windows. */
#pragma once

#include "agent/labels/labeler.h"
#include "agent/names/walker.h"
#include "batch/batch.h"
#include "bpf/shared.h"

struct namers {
	struct processes *processes;
	struct walker *walker;
	struct labeler *labeler;
};

struct builder;

/* Borrows both. b must have each sample's group. start_ns is on the samples' clock. */
struct builder *builder_new(struct batch *b, const struct namers *namers, int64_t start_ns,
			    size_t max_bytes);
void builder_add(struct builder *builder, const struct sample_record *record);
/* labels has names and values in turns. Returns their label set. */
uint32_t builder_add_labels(struct builder *builder, const GPtrArray *labels);
/* The batch then has a function that no stack refers to. */
void builder_add_late_name(struct builder *builder, const struct frame *named);
/* Whether the batch should close early, for its memory or the format's limits. */
bool builder_is_full(const struct builder *builder);
void builder_free(struct builder *builder); /* accepts NULL */
