/* Measuring the probe effect on the calling thread, without disturbing the CPUs' own pairs. */
#pragma once

#include "agent/sampler/probe.h"
#include "base/error.h"

struct sampler_bpf;

/*
 * Spins for about 50 windows. Fails with -EAGAIN if the windows did not come as asked, which a
 * busy moment can cause.
 */
int calibrate(struct sampler_bpf *bpf, int64_t window_ns, struct probe *out, struct error *err);
