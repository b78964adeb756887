/* What is known of one frame's registers, and the copy of the stack. None of it may be kept. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "bpf/shared.h"
#include "symbols/step.h"

struct state {
	const struct machine *machine;
	const struct sample_record *sample;
	uint64_t pc, registers[MACHINE_MAX_REGISTERS];
	uint32_t known;   /* a bit for each register */
	bool interrupted; /* pc is no return address, so the frame may be half made */
};

static inline bool state_get(const struct state *s, uint64_t reg, uint64_t *out)
{
	if (reg >= MACHINE_MAX_REGISTERS || !(s->known >> reg & 1))
		return false;
	*out = s->registers[reg];
	return true;
}

static inline void state_set(struct state *s, unsigned int reg, uint64_t value)
{
	s->registers[reg] = value;
	s->known |= 1U << reg;
}

static inline bool state_read(const struct state *s, uint64_t address, uint64_t *out)
{
	uint64_t at = address - s->sample->stack_start, bytes = s->sample->stack_bytes;

	if (at >= bytes || bytes - at < sizeof(*out) ||
	    (s->sample->stack_holes >> at / STACK_CHUNK_BYTES & 1))
		return false;
	memcpy(out, s->sample->stack + at, sizeof(*out));
	return true;
}

/* The value of a DWARF expression, for the operations that compilers and OpenSSL use. */
bool state_evaluate(const struct state *s, const uint8_t *expression, size_t len, uint64_t *out);
