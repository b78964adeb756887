/* in_bpf [SECONDS]: loads a BPF program named busy_filter, says so, and runs it over and over. */
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

#define INSTRUCTIONS 4000

int main(int argc, char **argv)
{
	static struct bpf_insn code[INSTRUCTIONS];
	static char packet[64];
	int64_t end_ns = read_clock(CLOCK_MONOTONIC) + (int64_t)(argument(argc, argv, 1, 15) * 1e9);

	code[0] = (struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 };
	for (int i = 1; i < INSTRUCTIONS - 1; i++)
		code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_K, .imm = 7 };
	code[INSTRUCTIONS - 1].code = BPF_JMP | BPF_EXIT;

	static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				       .insn_cnt = INSTRUCTIONS,
				       .prog_name = "busy_filter" },
			      test;
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "MIT";
	test.test.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	test.test.data_in = (uintptr_t)packet;
	test.test.data_size_in = sizeof(packet);
	test.test.repeat = 100;
	puts("loaded");
	fflush(stdout);
	while (read_clock(CLOCK_MONOTONIC) < end_ns) {
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test, sizeof(test)) < 0) {
			perror("run the program");
			return 1;
		}
	}
	return 0;
}
