#include <dwarf.h>

#include "agent/unwind/state.h"
#include "symbols/section.h"

/* No expression is long enough to push more. */
#define MAX_VALUES STEP_MAX_EXPRESSION

static bool read_operand(const struct state *s, struct cursor *c, uint64_t op, uint64_t *out)
{
	if (op >= DW_OP_lit0 && op <= DW_OP_lit31) {
		*out = op - DW_OP_lit0;
	} else if (op >= DW_OP_breg0 && op <= DW_OP_breg31 && state_get(s, op - DW_OP_breg0, out)) {
		*out += (uint64_t)cursor_sleb(c);
	} else if (op >= DW_OP_const1u && op <= DW_OP_const8s) {
		size_t bytes = (size_t)1 << (op - DW_OP_const1u) / 2;

		*out = cursor_number(c, bytes);
		if ((op - DW_OP_const1u) % 2)
			*out = (uint64_t)sign_extend(*out, 8 * bytes);
	} else if (op == DW_OP_constu || op == DW_OP_consts) {
		*out = op == DW_OP_constu ? cursor_uleb(c) : (uint64_t)cursor_sleb(c);
	} else {
		return false;
	}
	return true;
}

static bool combine(uint64_t op, uint64_t *left, uint64_t right)
{
	if (op == DW_OP_plus)
		*left += right;
	else if (op == DW_OP_minus)
		*left -= right;
	else if (op == DW_OP_mul)
		*left *= right;
	else if (op == DW_OP_and)
		*left &= right;
	else if (op == DW_OP_shl)
		*left <<= right % 64;
	else if (op == DW_OP_ge)
		*left = (int64_t)*left >= (int64_t)right;
	else
		return false;
	return true;
}

bool state_evaluate(const struct state *s, const uint8_t *expression, size_t len, uint64_t *out)
{
	struct section bytes = { .size = len, .bytes = (uint8_t *)expression };
	struct cursor c = { NULL, &bytes, 0, len };
	uint64_t values[MAX_VALUES];
	size_t n = 0;

	while (c.at < c.end && !c.overrun && n < MAX_VALUES) {
		uint64_t op = cursor_number(&c, 1);

		if (read_operand(s, &c, op, &values[n]))
			n++;
		else if (n > 0 && op == DW_OP_plus_uconst)
			values[n - 1] += cursor_uleb(&c);
		else if (n > 1 && combine(op, &values[n - 2], values[n - 1]))
			n--;
		else if (n == 0 || op != DW_OP_deref ||
			 !state_read(s, values[n - 1], &values[n - 1]))
			return false;
	}
	if (n == 0 || c.overrun)
		return false;
	*out = values[n - 1];
	return true;
}
