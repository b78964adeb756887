#include "agent/unwind/unwind.h"

#include "agent/unwind/state.h"

#define WORD sizeof(uint64_t)
#define RECORD_BYTES (2 * WORD) /* the caller's frame pointer, and the return address */
/* The code at a program's entry aligns the stack, and the loader may drop arguments. */
#define ENTRY_BELOW_BYTES 16
#define ENTRY_ABOVE_BYTES 256
#define RESULT_REGISTER 0
#define MAX_FRAME_BYTES (64 << 10)

/* The first two of a machine's kept registers. */
enum {
	KEPT_LINK,
	KEPT_FP
};

struct walk {
	spot_fn *fn;
	void *ctx;
	size_t depth;
	struct spot spot; /* of the last frame */
};

/* Or else a call leaves it in a register. */
static bool calls_push(const struct state *s)
{
	return s->machine == &machine_x86_64;
}

static struct state caller_of(const struct state *s)
{
	return (struct state){ s->machine, s->sample };
}

/* A return address can be the first byte of the next function; the call is just before it. */
static uint64_t address_of(const struct state *s)
{
	return s->interrupted ? s->pc : (s->pc & s->machine->address_mask) - 1;
}

static bool enter(struct walk *w, uint64_t address)
{
	struct spot spot;

	if (w->depth == UNWIND_MAX_FRAMES || !w->fn(w->ctx, w->depth, address, &spot))
		return false;
	w->spot = spot;
	w->depth++;
	return true;
}

static bool apply_rule(const struct state *s, struct register_rule rule, unsigned int reg,
		       uint64_t cfa, uint64_t *out)
{
	uint64_t base = cfa;

	if (rule.how == RULE_SAME)
		return state_get(s, reg, out);
	if (rule.how == RULE_LOST || rule.how == RULE_UNDEFINED ||
	    (rule.how >= RULE_AT_REGISTER && !state_get(s, rule.reg, &base)))
		return false;
	*out = base + (uint64_t)(int64_t)rule.offset;
	return rule.how == RULE_IS_CFA || rule.how == RULE_IS_REGISTER || state_read(s, *out, out);
}

/* Whether the frame pointer register points to this frame's own record. */
static bool has_record(const struct state *s, const struct step *step)
{
	const struct register_rule *fp = &step->rules[KEPT_FP], *link = &step->rules[KEPT_LINK];

	if (step->kind != STEP_RULES)
		return step->kind == STEP_UNKNOWN || step->kind == STEP_FRAMED;
	return fp->how == RULE_AT_CFA && link->how == RULE_AT_CFA &&
	       (int64_t)link->offset - fp->offset == WORD &&
	       (!calls_push(s) || step->reg == s->machine->fp);
}

static bool find_cfa(const struct state *s, const struct step *step, uint64_t *cfa)
{
	if (step->expression_bytes)
		return state_evaluate(s, step->expression, step->expression_bytes, cfa);
	if (state_get(s, step->reg, cfa)) {
		*cfa += (uint64_t)(int64_t)step->offset;
		return true;
	}
	/* On arm64, a callee without rules leaves the stack pointer unknown. */
	if (!has_record(s, step) || !state_get(s, s->machine->fp, cfa))
		return false;
	*cfa -= (uint64_t)(int64_t)step->rules[KEPT_FP].offset;
	return true;
}

static bool by_rules(const struct state *s, const struct step *step, struct state *out)
{
	const struct machine *m = s->machine;
	const struct register_rule *link = &step->rules[KEPT_LINK];
	uint64_t cfa, value, sp;

	/* Only a frame that was interrupted can be empty. */
	if (!find_cfa(s, step, &cfa) || (state_get(s, m->sp, &sp) && cfa < sp + !s->interrupted))
		return false;
	for (size_t i = KEPT_FP; i < m->n_kept; i++)
		if (apply_rule(s, step->rules[i], m->kept[i], cfa, &value))
			state_set(out, m->kept[i], value);
	/* glibc's resolver on arm64 counts from below what the PLT has pushed. */
	bool saved_above = link->how == RULE_AT_CFA && link->offset >= 0;
	state_set(out, m->sp, saved_above ? cfa + (uint64_t)link->offset + WORD : cfa);
	if (calls_push(s) && link->how == RULE_SAME)
		return false;
	return apply_rule(s, *link, m->link, cfa, &out->pc);
}

static bool by_record(const struct state *s, struct state *out)
{
	const struct machine *m = s->machine;
	uint64_t fp, next, sp;

	/* On arm64, Go keeps its record just below the stack pointer. */
	if (!state_get(s, m->fp, &fp) || fp % WORD ||
	    (state_get(s, m->sp, &sp) && fp + WORD < sp) || !state_read(s, fp, &next) ||
	    !state_read(s, fp + WORD, &out->pc) || next == fp)
		return false;
	state_set(out, m->fp, next);
	if (calls_push(s))
		state_set(out, m->sp, fp + RECORD_BYTES);
	return true;
}

static bool by_size(const struct state *s, uint64_t size, struct state *out)
{
	const struct machine *m = s->machine;
	uint64_t sp, value;

	if (!state_get(s, m->sp, &sp))
		return false;
	for (size_t i = KEPT_FP; i < m->n_kept; i++)
		if (state_get(s, m->kept[i], &value))
			state_set(out, m->kept[i], value);
	if (!calls_push(s)) {
		state_set(out, m->sp, sp + size);
		return size ? state_read(s, sp, &out->pc) : state_get(s, m->link, &out->pc);
	}
	if (size && state_get(s, m->fp, &value) && value == sp + size - WORD &&
	    state_read(s, value, &value))
		state_set(out, m->fp, value);
	state_set(out, m->sp, sp + size + WORD);
	return state_read(s, sp + size, &out->pc);
}

/* Not if it is a leaf, or was caught making or leaving its frame. Go also changes stacks. */
static bool has_made_record(const struct state *s, uint64_t size)
{
	uint64_t sp, fp;

	if (!s->interrupted || !state_get(s, s->machine->sp, &sp) ||
	    !state_get(s, s->machine->fp, &fp))
		return true;

	uint64_t record = (calls_push(s) ? sp + size : sp) - WORD;
	bool on_another_stack = fp - record > MAX_FRAME_BYTES;
	return size && (fp == record || on_another_stack);
}

static bool by_signal(const struct state *s, struct state *out)
{
	const struct machine *m = s->machine;
	uint64_t frame, value;

	if (!state_get(s, m->sp, &frame))
		return false;
	for (unsigned int reg = 0; reg < m->registers; reg++)
		if (state_read(s, frame + m->signalled[reg] * WORD, &value))
			state_set(out, reg, value);
	out->interrupted = true;
	return state_read(s, frame + m->signalled_pc * WORD, &out->pc);
}

/*
 * On arm64, a function without a record of its own has its caller in the link register. One with a
 * record has the same address there, or one of its own, from a call that has returned.
 */
static bool link_is_caller(struct walk *w, const struct state *s)
{
	struct state linked = caller_of(s), recorded = linked;
	struct spot spot;

	return !calls_push(s) && s->interrupted && w->spot.function &&
	       w->depth < UNWIND_MAX_FRAMES && state_get(s, s->machine->link, &linked.pc) &&
	       !(by_record(s, &recorded) && address_of(&recorded) == address_of(&linked)) &&
	       w->fn(w->ctx, w->depth, address_of(&linked), &spot) &&
	       spot.function != w->spot.function;
}

/* *recorded says whether the frame has a record, in case the copy does not reach to its caller. */
static bool step_out(struct walk *w, const struct state *s, struct state *out, bool *recorded)
{
	const struct step *step = w->spot.step;
	uint64_t size = (uint32_t)step->offset;

	*out = caller_of(s);
	*recorded = has_record(s, step);
	if (step->kind == STEP_RULES)
		return by_rules(s, step, out);
	if (step->kind == STEP_SIGNAL)
		return by_signal(s, out);
	if (step->kind == STEP_SIZED || step->kind == STEP_CLONE ||
	    (step->kind == STEP_FRAMED && !has_made_record(s, size))) {
		*recorded = false;
		return by_size(s, size, out);
	}
	if (step->kind == STEP_UNKNOWN && link_is_caller(w, s)) {
		bool found = by_size(s, 0, out);

		out->known &= ~(1U << s->machine->sp);
		return found;
	}
	return by_record(s, out);
}

static bool is_root(const struct walk *w, const struct state *s)
{
	enum step_kind kind = w->spot.step->kind;
	uint64_t value;

	if (kind == STEP_CLONE)
		return state_get(s, RESULT_REGISTER, &value) && value == 0;
	/* The loader's entry has no rules. */
	return kind == STEP_ROOT || (kind == STEP_UNKNOWN && state_get(s, s->machine->sp, &value) &&
				     value + ENTRY_BELOW_BYTES - s->sample->start_stack <=
					     ENTRY_BELOW_BYTES + ENTRY_ABOVE_BYTES);
}

/*
 * The kernel has followed frame pointers too, and could leave the copy. From its frame `next` on,
 * its chain is true for as long as each function has a record.
 */
static bool follow_chain(struct walk *w, const struct state *s, size_t next)
{
	const __u64 *chain = s->sample->frames + s->sample->kernel_frames;

	for (; next < s->sample->user_frames && has_record(s, w->spot.step); next++)
		if (!enter(w, chain[next] - 1))
			return false;
	return w->spot.step->kind == STEP_ROOT;
}

/* Which frame of that chain comes from the record that s points to; past its end if none does. */
static size_t place_in_chain(const struct state *s)
{
	uint64_t at = s->sample->registers[s->machine->saved[s->machine->fp]], fp;
	size_t next = 1;

	if (!state_get(s, s->machine->fp, &fp))
		return SIZE_MAX;
	for (; at != fp && next < s->sample->user_frames; next++)
		if (!state_read(s, at, &at))
			return SIZE_MAX;
	return next;
}

static bool walk_copy(struct walk *w, struct state s)
{
	struct state caller;
	bool recorded;

	while (!is_root(w, &s)) {
		if (!step_out(w, &s, &caller, &recorded))
			return recorded && follow_chain(w, &s, place_in_chain(&s));
		if (!enter(w, address_of(&caller)))
			return false;
		s = caller;
	}
	return true;
}

size_t unwind(const struct machine *machine, const struct sample_record *sample, spot_fn *fn,
	      void *ctx, bool *whole)
{
	struct walk w = { fn, ctx };
	struct state s = { machine, sample, .interrupted = true };

	*whole = false;
	if (!sample->user_frames || !enter(&w, sample->frames[sample->kernel_frames]))
		return 0;
	/* A 32-bit program's words are not ours. */
	if ((sample->flags & SAMPLE_HAS_STACK) && sample->start_stack > UINT32_MAX) {
		for (unsigned int reg = 0; reg < machine->registers; reg++)
			state_set(&s, reg, sample->registers[machine->saved[reg]]);
		*whole = walk_copy(&w, s);
	} else if (w.spot.step->kind != STEP_FRAMED || w.spot.step->offset) {
		*whole = follow_chain(&w, &s, 1);
	}
	return w.depth;
}
