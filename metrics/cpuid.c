#include "metrics/cpuid.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* The variant and the revision, in that order of weight. */
#define MIDR_REVISION UINT64_C(0x00f0000f)

static bool midr_matches(const char *pattern, const char *cpuid)
{
	uint64_t wanted = g_ascii_strtoull(pattern, NULL, 16);
	uint64_t have = g_ascii_strtoull(cpuid, NULL, 16);

	return (wanted & ~MIDR_REVISION) == (have & ~MIDR_REVISION) && have >= wanted;
}

bool cpuid_matches(const char *pattern, const char *cpuid)
{
	if (g_str_has_prefix(cpuid, "0x"))
		return midr_matches(pattern, cpuid);

	g_autofree char *whole = g_strdup_printf("^(?:%s)(?:-[0-9A-F]+)?$", pattern);
	g_autoptr(GRegex) regex = g_regex_new(whole, 0, 0, NULL);

	return regex && g_regex_match(regex, cpuid, 0, NULL);
}

bool cpuid_is_intel(const char *cpuid)
{
	return g_str_has_prefix(cpuid, "GenuineIntel");
}

bool pmu_matches(const char *wanted, const char *pmu)
{
	if (!wanted || strcmp(wanted, "cpu") == 0 || strcmp(wanted, "default_core") == 0)
		return true;
	/* Intel's server cores are its big ones, under the plain name. */
	if (strcmp(wanted, "cpu_core") == 0 && strcmp(pmu, "cpu") == 0)
		return true;
	if (!g_str_has_prefix(pmu, wanted))
		return false;

	/* Arm's names can end in a number: armv8_pmuv3_0. */
	const char *rest = pmu + strlen(wanted);
	return !*rest || (*rest == '_' && g_ascii_isdigit(rest[1]));
}

bool pmu_is_a_cores(const char *name)
{
	return pmu_matches(name, "cpu") || g_str_has_prefix(name, "cpu_") ||
	       g_str_has_prefix(name, "armv");
}
