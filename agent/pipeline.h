/* The slow half of the agent: from samples and process changes to encoded batches. */
#pragma once

#include "agent/counting/totals.h"
#include "agent/health/summary.h"
#include "agent/inbox.h"
#include "agent/sampler/sampler.h"

struct sealed_batch {
	GBytes *bytes;
	uint64_t samples;
	uint64_t samples_at_stake; /* see batch_samples_at_stake() */
	struct summary summary;
	uint8_t run_id[16];
	uint64_t sequence;
	uint64_t samples_of_drops; /* that it reports as lost with earlier batches */
};

/* What went missing after it was sealed. */
struct drops {
	uint64_t batches, samples;
};

/* One turn of work. Nothing else touches a job or its pipeline while it runs. */
struct job {
	struct inbox *inbox; /* the changes up to until_ns */
	int64_t until_ns;
	bool maintain; /* the sampler */
	bool seal;
	bool untracked;       /* processes may have changed unseen, as the budget wanted */
	uint32_t *records;    /* how many the side band has had, by CPU */
	struct drops drops;   /* since the job before */
	GArray *sealed;       /* the result: struct sealed_batch */
	GArray *returned;     /* and int: the CPUs whose events had to be opened afresh */
	bool should_track;    /* from now on */
	unsigned int samples; /* of time */
};

struct pipeline;

/* Reads the kernel's symbols and the running processes. Borrows all; pods and totals may be NULL.
 */
struct pipeline *pipeline_new(const struct settings *settings, struct pods *pods,
			      struct sampler *sampler, struct totals *totals);
/* Opens the first batch and starts sampling. */
void pipeline_start(struct pipeline *p);
/* After a job that sealed all samples: lets go of what it has borrowed. May be repeated. */
void pipeline_detach(struct pipeline *p);
/* Goes on with others, in the same run and with all that it knows of processes and files. */
void pipeline_resume(struct pipeline *p, const struct settings *settings, struct sampler *sampler,
		     struct totals *totals);
void pipeline_run(struct pipeline *p, struct job *job);
void pipeline_free(struct pipeline *p); /* accepts NULL */
