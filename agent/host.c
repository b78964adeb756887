#include "agent/host.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define OTHER_FILES 1000 /* most are for mapped files, and for runtimes' maps */

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, data) == 0 &&
	       (data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

bool host_may_trace(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

int host_check_privileges(struct error *err)
{
	if (host_may_trace())
		return 0;
	return error_set(err, -EPERM,
			 "no permission to profile; run as root (sudo), or grant CAP_BPF and "
			 "CAP_PERFMON");
}

int host_check_btf(struct error *err)
{
	if (access(BTF_PATH, R_OK) == 0)
		return 0;
	return error_set(err, -ENOENT,
			 "the kernel has no BTF at " BTF_PATH
			 "; mount sysfs, or boot a kernel built "
			 "with CONFIG_DEBUG_INFO_BTF, as current distributions' are");
}

bool host_can_read_processes(void)
{
	return has_capability(CAP_SYS_PTRACE);
}

void host_tell_of_lacks(void)
{
	if (!has_capability(CAP_DAC_READ_SEARCH) && !has_capability(CAP_DAC_OVERRIDE))
		log_warn("files that only another user may read will have no names; grant "
			 "CAP_DAC_READ_SEARCH");
	if (!has_capability(CAP_CHECKPOINT_RESTORE) && !has_capability(CAP_SYS_ADMIN))
		log_warn("libraries that were replaced after they were loaded will have no names; "
			 "grant CAP_CHECKPOINT_RESTORE");
}

void host_allow_files(unsigned int events)
{
	rlim_t n = (rlim_t)events + OTHER_FILES;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < n) {
		limit.rlim_cur = MIN(n, limit.rlim_max);
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

void host_allow_more_files(unsigned int events)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
		limit.rlim_cur = MIN(limit.rlim_cur + events, limit.rlim_max);
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static char *field(char **lines, const char *name)
{
	for (; *lines; lines++) {
		const char *colon = strchr(*lines, ':');

		if (colon && g_str_has_prefix(*lines, name))
			return g_strstrip(g_strdup(colon + 1));
	}
	return NULL;
}

char *cpu_model_parse(const char *cpuinfo)
{
	g_auto(GStrv) lines = g_strsplit(cpuinfo, "\n", -1);
	/* Arm gives no name, only the numbers of the designer and of the core. */
	g_autofree char *implementer = field(lines, "CPU implementer");
	g_autofree char *part = field(lines, "CPU part");

	if (implementer && part)
		return g_strdup_printf("arm64 %s:%s", implementer, part);
	return field(lines, "model name");
}

char *host_cpu_model(void)
{
	g_autofree char *cpuinfo = NULL;

	return g_file_get_contents("/proc/cpuinfo", &cpuinfo, NULL, NULL) ? cpu_model_parse(cpuinfo)
									  : NULL;
}
