/* Writes pprof's format. Its readers print texts as they are, so controls are spelled out. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct pprof Pprof;

struct pprof_frame {
	const char *function, *module, *module_id;
	const char *file; /* "" if unknown */
	int64_t line;
};

struct pprof_sample {
	const uint64_t *frames; /* from pprof_frame(), the leaf first */
	size_t depth;
	/* The samples of time, their nanoseconds, and then a count for each event. */
	const double *values;
	const char *const *labels; /* names and values in turn, NULL-terminated; or NULL */
};

enum {
	PPROF_SAMPLES,
	PPROF_CPU,
	PPROF_FIRST_EVENT,
};

struct pprof *pprof_new(int64_t start_unix_ns, int64_t duration_ns);
/* Before the first sample. */
void pprof_add_event(struct pprof *p, const char *name);
/* What a reader shows first, in place of CPU time. */
void pprof_prefer(struct pprof *p, const char *event);
void pprof_comment(struct pprof *p, const char *text);
/* Equal frames get one number. */
uint64_t pprof_frame(struct pprof *p, const struct pprof_frame *frame);
/* Values are rounded so that their totals hold. */
void pprof_add_sample(struct pprof *p, const struct pprof_sample *sample);
/* No less than its size before compression. */
size_t pprof_size(const struct pprof *p);
GBytes *pprof_gzip(const struct pprof *p);
void pprof_free(struct pprof *p); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pprof, pprof_free)
