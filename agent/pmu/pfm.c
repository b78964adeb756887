/* Apart from the rest, because libpfm4 brings its own copy of the kernel's header. */
#include "agent/pmu/pfm.h"

#include <perfmon/pfmlib_perf_event.h>

static pfm_pmu_info_t pmu_info(pfm_pmu_t pmu)
{
	pfm_pmu_info_t info = { .size = sizeof(info) };

	pfm_get_pmu_info(pmu, &info);
	return info;
}

static pfm_event_info_t event_info(int index)
{
	pfm_event_info_t info = { .size = sizeof(info) };

	pfm_get_event_info(index, PFM_OS_NONE, &info);
	return info;
}

int pfm_apply(const char *name, struct event *e, struct error *err)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t arg = { .attr = &attr, .size = sizeof(arg) };
	int index = pfm_initialize() == PFM_SUCCESS ? pfm_find_event(name) : -1;
	pfm_pmu_type_t kind =
		index < 0 ? PFM_PMU_TYPE_UNKNOWN : pmu_info(event_info(index).pmu).type;

	if (kind == PFM_PMU_TYPE_UNCORE)
		return -EXDEV;
	/* Its copies of the generic events would get round the checks on ours. */
	if (kind != PFM_PMU_TYPE_CORE)
		return -ENOENT;

	int rc = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &arg);
	if (rc != PFM_SUCCESS)
		return error_set(err, -EINVAL, "libpfm4 refuses %s: %s", name, pfm_strerror(rc));
	e->type = attr.type;
	e->config[0] = attr.config;
	e->config[1] = attr.config1;
	e->config[2] = attr.config2;
	e->exclude_user |= attr.exclude_user;
	e->exclude_kernel |= attr.exclude_kernel;
	return 0;
}

static void list_event(int index, GPtrArray *names)
{
	pfm_event_info_t event = event_info(index);

	g_ptr_array_add(names, g_strdup(event.name));
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t a = { .size = sizeof(a) };

		if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &a) == PFM_SUCCESS &&
		    a.type == PFM_ATTR_UMASK)
			g_ptr_array_add(names, g_strconcat(event.name, ".", a.name, NULL));
	}
}

void pfm_list(GPtrArray *names)
{
	if (pfm_initialize() != PFM_SUCCESS)
		return;
	for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
		pfm_pmu_info_t info = pmu_info(pmu);

		if (!info.is_present || info.type != PFM_PMU_TYPE_CORE)
			continue;
		for (int i = info.first_event; i != -1; i = pfm_get_event_next(i))
			list_event(i, names);
	}
}
