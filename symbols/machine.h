/* What unwinding must know of an architecture. Registers go by their DWARF numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MACHINE_MAX_REGISTERS 32
#define MACHINE_MAX_KEPT 12

struct machine {
	uint16_t elf_machine;
	uint8_t registers;
	uint8_t sp, fp;
	uint8_t link; /* the column of the return address; on x86-64, no real register */
	/* All that a caller's frame can depend on: the link, fp, and what else a call preserves. */
	uint8_t kept[MACHINE_MAX_KEPT];
	uint8_t n_kept;

	/* Where each register is, in words: in the kernel's pt_regs, and in a signal's frame. */
	uint8_t saved[MACHINE_MAX_REGISTERS], saved_pc;
	uint8_t signalled[MACHINE_MAX_REGISTERS], signalled_pc;

	/* The code that a signal handler returns to. */
	const char *sigreturn;
	size_t sigreturn_bytes;
	uint64_t address_mask; /* the other bits of a return address may sign it */
};

extern const struct machine machine_x86_64, machine_arm64;
extern const struct machine *const host_machine;

/* NULL for any other. */
const struct machine *machine_of(unsigned int elf_machine);
