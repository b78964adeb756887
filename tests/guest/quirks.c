/*
 * Preloaded, this changes what the guest's machine seems to be. Variables choose how:
 *
 * QUIRK_KERNEL_STALLS: no instruction counts in the kernel, so that time there is a stall. The
 * emulator gives every instruction the same cycles; without this, all code has the same IPC, the
 * profiler's interrupts included, and no mistake in attribution could show.
 *
 * QUIRK_NO_READ_VALUE: the verifier refuses bpf_perf_event_read_value(), as some kernels' do.
 *
 * QUIRK_NO_TRIAL: the trial of a counter's interrupts counts nothing, as for a rare event.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSCALL_ARGUMENTS 6
#define NO_SUCH_HELPER 99999

static void stall_in_kernel(struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_INSTRUCTIONS)
		attr->exclude_kernel = attr->exclude_hv = 1;
}

static void void_trial(struct perf_event_attr *attr, int pid)
{
	if (pid == 0 && attr->pinned && attr->sample_period)
		attr->exclude_user = 1;
}

/* The verifier then objects only if it can reach the call, as it does to a forbidden helper. */
static void remove_read_value(const union bpf_attr *attr)
{
	struct bpf_insn *program = (struct bpf_insn *)(uintptr_t)attr->insns;

	for (struct bpf_insn *i = program; i < program + attr->insn_cnt; i++)
		if (i->code == (BPF_JMP | BPF_CALL) && i->src_reg == 0 &&
		    i->imm == BPF_FUNC_perf_event_read_value)
			i->imm = NO_SUCH_HELPER;
}

long syscall(long number, ...)
{
	long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	long a[SYSCALL_ARGUMENTS];
	va_list args;

	va_start(args, number);
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		a[i] = va_arg(args, long);
	va_end(args);
	if (number == SYS_perf_event_open && getenv("QUIRK_KERNEL_STALLS"))
		stall_in_kernel((struct perf_event_attr *)a[0]);
	if (number == SYS_perf_event_open && getenv("QUIRK_NO_TRIAL"))
		void_trial((struct perf_event_attr *)a[0], (int)a[1]);
	if (number == SYS_bpf && (int)a[0] == BPF_PROG_LOAD && getenv("QUIRK_NO_READ_VALUE"))
		remove_read_value((const union bpf_attr *)a[1]);
	return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
