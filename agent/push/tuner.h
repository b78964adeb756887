/* Runs the agent with what the collector pushes, and remembers that in the state folder. */
#pragma once

#include "agent/agent.h"
#include "exporter/destination.h"

struct tuner;

struct tuner_opts {
	const struct settings *local; /* must last until a reload has replaced it */
	struct agent_opts agent;      /* without its catalog */
	/* At the start, and after each change. It gets the agent's ctx, and borrows the rest. */
	void (*on_tuned)(void *ctx, const struct settings *s, const struct sampler_info *info);
	/* After a failure, the settings from before are run again. */
	void (*on_reloaded)(void *ctx, const struct error *failure);
};

/* Opens the agent, with the last pushed settings if they still work. Sets *out even on failure. */
int tuner_open(const struct tuner_opts *opts, struct tuner **out, struct error *err);
struct agent *tuner_agent(const struct tuner *t);
void tuner_start(struct tuner *t, uv_loop_t *loop, const struct destination *to);
/* Tries these as the host's own settings. Not again before on_reloaded, nor after tuner_stop(). */
void tuner_reload(struct tuner *t, const struct settings *local);
/* Polls there from now on, at once. */
void tuner_redirect(struct tuner *t, const struct destination *to);
/* Stops the agent too, once any change is through. May be called again. */
void tuner_stop(struct tuner *t);
/* Once the loop has ended: fails if that was because no settings worked any more. */
int tuner_sum_up(const struct tuner *t, struct error *err);
void tuner_free(struct tuner *t); /* accepts NULL */

/* Appends the settings that an agent with these of its own runs. Writes no file. */
int tuner_print(const struct settings *local, GString *out, struct error *err);
