/*
 * Uses the kernel module without Saccade.
 *
 * alternate trace EVENT PERIOD WINDOW REST: spins under an event (cycles, frequency or clock) that
 *	calls the kfunc, and prints [the kfunc's answer, ns until the next overflow] for each.
 * alternate hold PROGRAM COMMAND: runs a shell command while that BPF program is loaded.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "alternate.h"

static struct bpf_object *load(const char *name)
{
	struct bpf_object *object = bpf_object__open("/lib/alternate.bpf.o");
	struct bpf_program *program = NULL;

	if (!object)
		err(1, "open the programs");
	while ((program = bpf_object__next_program(object, program)))
		bpf_program__set_autoload(program, !strcmp(bpf_program__name(program), name));
	if (bpf_object__load(object) < 0)
		err(1, "load %s", name);
	return object;
}

static int open_event(const char *name, __u64 period)
{
	bool clock = !strcmp(name, "clock");
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = clock ? PERF_TYPE_SOFTWARE : PERF_TYPE_HARDWARE,
		.config = clock ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_HW_CPU_CYCLES,
		.freq = !strcmp(name, "frequency"),
		.sample_period = period,
		.disabled = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);

	if (fd < 0)
		err(1, "open %s", name);
	return fd;
}

static void run_trace(int event, __u64 window, __u64 rest)
{
	struct bpf_object *object = load("overflow");
	volatile struct trace *trace =
		mmap(NULL, sizeof(*trace), PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_object__find_map_fd_by_name(object, ".bss"), 0);

	if (trace == MAP_FAILED)
		err(1, "map the trace");
	trace->window = window;
	trace->rest = rest;
	if (!bpf_program__attach_perf_event(bpf_object__find_program_by_name(object, "overflow"),
					    event))
		err(1, "attach");
	while (trace->n_overflows < MAX_OVERFLOWS)
		;
	ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
	for (int i = 0; i + 1 < MAX_OVERFLOWS; i++)
		printf("%c[%lld, %llu]", i ? ',' : '[', trace->overflows[i].answer,
		       trace->overflows[i + 1].ns - trace->overflows[i].ns);
	puts("]");
}

static __u64 number(const char *text)
{
	return strtoull(text, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc == 6 && !strcmp(argv[1], "trace")) {
		run_trace(open_event(argv[2], number(argv[3])), number(argv[4]), number(argv[5]));
		return 0;
	}
	if (argc == 4 && !strcmp(argv[1], "hold")) {
		load(argv[2]);
		return system(argv[3]) != 0;
	}
	errx(2, "usage: alternate trace EVENT PERIOD WINDOW REST | hold PROGRAM COMMAND");
}
