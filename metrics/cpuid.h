/* How perf's files name CPUs and their PMUs. */
#pragma once

#include <stdbool.h>

/*
 * A cpuid is vendor-family-model-stepping on x86 (GenuineIntel-6-8F-4), which a regular expression
 * matches with or without the stepping. On Arm it is the MIDR (0x410fd493), which matches the same
 * core at that revision or a later one.
 */
bool cpuid_matches(const char *pattern, const char *cpuid);
bool cpuid_is_intel(const char *cpuid);

/* Whether a definition or an event that names `wanted`, or NULL, is for the core's `pmu`. */
bool pmu_matches(const char *wanted, const char *pmu);
/* Whether some machine has cores whose PMU is called that. */
bool pmu_is_a_cores(const char *name);
