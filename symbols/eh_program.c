/* Runs the call frame instructions of DWARF 5, section 6.4.2, for the registers that calls keep. */
#include <dwarf.h>

#include "symbols/eh_frame.h"

#define MAX_REMEMBERED 8
#define PRIMARY_MASK 0xc0
/* On arm64 these say whether the return address is signed. Its signature is always dropped. */
#define NEGATE_RA_STATE 0x2d
#define NEGATE_RA_STATE_WITH_PC 0x2c

struct run {
	struct cursor c;
	const struct fde *fde;
	const struct machine *machine;
	uint64_t address;
	struct step step, initial, remembered[MAX_REMEMBERED];
	size_t depth;
	struct register_rule ignored;
};

static struct register_rule *rule_in(struct run *run, struct step *step, uint64_t reg)
{
	for (size_t i = 0; i < run->machine->n_kept; i++)
		if (run->machine->kept[i] == reg)
			return &step->rules[i];
	return &run->ignored;
}

static uint8_t narrow_register(uint64_t reg)
{
	return (uint8_t)MIN(reg, UINT8_MAX);
}

static int32_t scaled(const struct run *run, uint64_t factor)
{
	return (int32_t)(factor * (uint64_t)run->fde->data_unit);
}

/* Compilers that realign the stack save registers at an offset from another. */
static struct register_rule read_expression_rule(struct cursor *c, bool is_value)
{
	uint64_t len = cursor_uleb(c), end = c->at + MIN(len, c->end - c->at);
	uint64_t reg = cursor_number(c, 1) - DW_OP_breg0;
	struct register_rule rule = { is_value ? RULE_IS_REGISTER : RULE_AT_REGISTER,
				      narrow_register(reg), (int32_t)cursor_sleb(c) };

	if (reg > DW_OP_breg31 - DW_OP_breg0 || c->at != end)
		rule.how = RULE_LOST;
	c->at = end;
	c->overrun = false;
	return rule;
}

/* Returns false if op is not about a register. */
static bool set_rule(struct run *run, uint64_t op)
{
	struct cursor c = run->c;
	uint64_t reg = op & PRIMARY_MASK ? op & ~PRIMARY_MASK : cursor_uleb(&c);
	struct register_rule rule = { RULE_SAME };

	switch (op & PRIMARY_MASK ? op & PRIMARY_MASK : op) {
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
	case DW_CFA_val_offset:
		rule.how = op == DW_CFA_val_offset ? RULE_IS_CFA : RULE_AT_CFA;
		rule.offset = scaled(run, cursor_uleb(&c));
		break;
	case DW_CFA_offset_extended_sf:
	case DW_CFA_val_offset_sf:
		rule.how = op == DW_CFA_val_offset_sf ? RULE_IS_CFA : RULE_AT_CFA;
		rule.offset = scaled(run, (uint64_t)cursor_sleb(&c));
		break;
	case DW_CFA_restore:
	case DW_CFA_restore_extended:
		rule = *rule_in(run, &run->initial, reg);
		break;
	case DW_CFA_undefined:
		rule.how = RULE_UNDEFINED;
		break;
	case DW_CFA_same_value:
		break;
	case DW_CFA_register:
		rule = (struct register_rule){ RULE_IS_REGISTER, narrow_register(cursor_uleb(&c)) };
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		rule = read_expression_rule(&c, op == DW_CFA_val_expression);
		break;
	default:
		return false;
	}
	*rule_in(run, &run->step, reg) = rule;
	run->c = c;
	return true;
}

static void read_cfa_expression(struct cursor *c, struct step *step)
{
	uint64_t len = cursor_uleb(c);

	len = MIN(len, c->end - c->at);
	step->reg = UINT8_MAX;
	step->expression_bytes =
		len <= sizeof(step->expression)
			? (uint8_t)section_read(c->reader, c->section, c->at, step->expression, len)
			: 0;
	c->at += len;
}

/* Returns false if op is not about the CFA. */
static bool set_cfa(struct run *run, uint64_t op)
{
	struct step *step = &run->step;

	if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
		step->reg = narrow_register(cursor_uleb(&run->c));
		step->expression_bytes = 0;
	}
	if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset)
		step->offset = (int32_t)cursor_uleb(&run->c);
	else if (op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_offset_sf)
		step->offset = scaled(run, (uint64_t)cursor_sleb(&run->c));
	else if (op == DW_CFA_def_cfa_expression)
		read_cfa_expression(&run->c, step);
	else
		return op == DW_CFA_def_cfa_register;
	return true;
}

static bool run_one(struct run *run, uint64_t op)
{
	if ((op & PRIMARY_MASK) == DW_CFA_advance_loc) {
		run->address += (op & ~PRIMARY_MASK) * run->fde->code_unit;
	} else if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4) {
		run->address += cursor_number(&run->c, 1U << (op - DW_CFA_advance_loc1)) *
				run->fde->code_unit;
	} else if (op == DW_CFA_remember_state && run->depth < MAX_REMEMBERED) {
		run->remembered[run->depth++] = run->step;
	} else if (op == DW_CFA_restore_state && run->depth > 0) {
		run->step = run->remembered[--run->depth];
	} else if (op == DW_CFA_GNU_args_size) {
		cursor_uleb(&run->c);
	} else if (op != DW_CFA_nop && op != NEGATE_RA_STATE && op != NEGATE_RA_STATE_WITH_PC) {
		return set_cfa(run, op) || set_rule(run, op);
	}
	return true;
}

struct step eh_frame_step(struct reader *r, const struct eh_frame *e, const struct fde *fde,
			  const struct machine *machine, uint64_t address)
{
	struct run run = { .fde = fde,
			   .machine = machine,
			   .address = fde->start,
			   .step = { STEP_RULES, UINT8_MAX } };

	if (fde->is_signal)
		return (struct step){ STEP_SIGNAL };
	for (size_t i = 0; i < G_N_ELEMENTS(fde->programs); i++) {
		run.initial = run.step;
		run.c = (struct cursor){ r, &e->frames, fde->programs[i].at, fde->programs[i].end };
		while (run.c.at < run.c.end && run.address <= address)
			if (!run_one(&run, cursor_number(&run.c, 1)) || run.c.overrun)
				return (struct step){ STEP_UNKNOWN };
	}
	if (fde->link != machine->link) {
		/* A few routines keep their return address in a register of their own. */
		*rule_in(&run, &run.step, machine->link) =
			(struct register_rule){ RULE_IS_REGISTER, narrow_register(fde->link) };
	}
	if (rule_in(&run, &run.step, machine->link)->how == RULE_UNDEFINED)
		return (struct step){ STEP_ROOT };
	return run.step;
}
