#include "symbols/machine.h"

#include <elf.h>

/* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and the return address. */
const struct machine machine_x86_64 = {
	.elf_machine = EM_X86_64,
	.registers = 17,
	.sp = 7,
	.fp = 6,
	.link = 16,
	.kept = { 16, 6, 3, 12, 13, 14, 15 },
	.n_kept = 7,
	.saved = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 },
	.saved_pc = 16,
	/* After the five words with which a ucontext starts. */
	.signalled = { 18, 17, 19, 16, 14, 13, 15, 20, 5, 6, 7, 8, 9, 10, 11, 12, 21 },
	.signalled_pc = 21,
	.sigreturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", /* mov $15, %rax; syscall */
	.sigreturn_bytes = 9,
	.address_mask = UINT64_MAX,
};

#define FOUR_FROM(n) (n), (n) + 1, (n) + 2, (n) + 3
#define SIXTEEN_FROM(n) FOUR_FROM(n), FOUR_FROM((n) + 4), FOUR_FROM((n) + 8), FOUR_FROM((n) + 12)
/* After the siginfo, the start of the ucontext, and the address of the fault. */
#define ARM_SIGNALLED_X0 ((128 + 176 + 8) / 8)

/* x0 to x30, and sp. */
const struct machine machine_arm64 = {
	.elf_machine = EM_AARCH64,
	.registers = 32,
	.sp = 31,
	.fp = 29,
	.link = 30,
	.kept = { 30, 29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28 },
	.n_kept = 12,
	.saved = { SIXTEEN_FROM(0), SIXTEEN_FROM(16) },
	.saved_pc = 32,
	.signalled = { SIXTEEN_FROM(ARM_SIGNALLED_X0), SIXTEEN_FROM(ARM_SIGNALLED_X0 + 16) },
	.signalled_pc = ARM_SIGNALLED_X0 + 32,
	.sigreturn = "\x68\x11\x80\xd2\x01\x00\x00\xd4", /* mov x8, #139; svc #0 */
	.sigreturn_bytes = 8,
	.address_mask = (UINT64_C(1) << 48) - 1,
};

#if defined(__x86_64__)
const struct machine *const host_machine = &machine_x86_64;
#elif defined(__aarch64__)
const struct machine *const host_machine = &machine_arm64;
#else
#error "Saccade runs on x86-64 and arm64"
#endif

const struct machine *machine_of(unsigned int elf_machine)
{
	if (elf_machine == EM_X86_64)
		return &machine_x86_64;
	return elf_machine == EM_AARCH64 ? &machine_arm64 : NULL;
}
