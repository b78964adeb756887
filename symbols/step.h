/* How to get from the frame at one address to its caller's. */
#pragma once

#include "symbols/machine.h"

#define STEP_MAX_EXPRESSION 24

enum step_kind {
	STEP_UNKNOWN, /* only a frame pointer can tell */
	STEP_RULES,
	STEP_SIZED,  /* it has `offset` bytes of the stack, with at most the frame pointer saved */
	STEP_FRAMED, /* likewise until it has set its frame pointer, which it does before a call */
	STEP_CLONE,  /* just after that system call: a root in the child, and else frameless */
	STEP_SIGNAL, /* a signal's frame is on the stack */
	STEP_ROOT,   /* it has no caller */
};

/* Where the caller's value of a register is. The CFA is the caller's stack pointer. */
enum register_rule_kind {
	RULE_SAME,
	RULE_LOST,
	RULE_UNDEFINED,
	RULE_AT_CFA, /* in memory, `offset` from there */
	RULE_IS_CFA, /* plus `offset` */
	RULE_AT_REGISTER,
	RULE_IS_REGISTER,
};

struct register_rule {
	uint16_t how; /* enum register_rule_kind */
	uint16_t reg;
	int32_t offset;
};

/* Without padding, so that equal steps have equal bytes. */
struct step {
	uint8_t kind; /* enum step_kind */
	/* The CFA is a register plus an offset, or else a DWARF expression. */
	uint8_t reg;
	uint16_t expression_bytes;
	int32_t offset;
	uint8_t expression[STEP_MAX_EXPRESSION];
	struct register_rule rules[MACHINE_MAX_KEPT]; /* for the machine's kept registers */
};
