#include "agent/overhead/gauges.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/infile.h"

static uint64_t number_after(const char *path, const char *label)
{
	g_autofree char *text = NULL;
	const char *at = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;

	return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

uint64_t gauge_faults(void)
{
	return number_after("/proc/vmstat", "\npgfault ");
}

uint64_t gauge_forks(void)
{
	return number_after("/proc/stat", "\nprocesses ");
}

uint64_t gauge_switches(void)
{
	return number_after("/proc/stat", "\nctxt ");
}

uint64_t gauge_resident_bytes(void)
{
	static int fd = -1;
	g_autofree char *text = infile_value_again(&fd, "/proc/self/statm");
	const char *second = text ? strchr(text, ' ') : NULL;

	return second ? strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

/* getrusage() would also tell of the program that started this one. */
uint64_t gauge_peak_bytes(void)
{
	return number_after("/proc/self/status", "\nVmHWM:") << 10;
}

uint64_t gauge_bpf_map_bytes(int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", fd);

	return number_after(path, "\nmemlock:");
}
