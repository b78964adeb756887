/* Formulas in perf's expression syntax. docs/metrics.md has the grammar. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define FORMULA_MAX_BYTES 65536
#define FORMULA_MAX_NESTING 100
#define FORMULA_MAX_NAMES 1000
/* The CPU time of whatever a formula is evaluated for, in seconds. */
#define FORMULA_DURATION "duration_time"

enum op {
	OP_NUMBER,
	OP_NAME, /* an event or a metric; this and the next four have a name */
	OP_LITERAL,
	OP_SOURCE_COUNT,
	OP_HAS_EVENT,
	OP_CPUID,
	OP_NEGATE, /* this and the rest have arguments */
	OP_OR,
	OP_XOR,
	OP_AND,
	OP_LESS,
	OP_GREATER,
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_REMAINDER,
	OP_MIN,
	OP_MAX,
	OP_D_RATIO,
	OP_IF, /* the value if true, the condition, the value if false */
	OP_COUNT,
};

struct term {
	enum op op;
	uint32_t args[3]; /* earlier terms */
	uint32_t name;    /* in the formula's names */
	double number;
};

/* Flat, so that nothing but the parser needs to recurse, and a term can serve many others. */
typedef struct formula {
	GArray *terms;    /* struct term; the last is the result */
	GPtrArray *names; /* each once; perf's pmu@event@ is pmu/event/ here */
} Formula;

/* How an operator or a function is written. Operators with a higher rank bind tighter. */
struct syntax {
	const char *text;
	unsigned int arity, rank; /* rank 0: not between two operands */
};
extern const struct syntax op_syntax[OP_COUNT];
extern const char *const formula_literals[]; /* in lower case, with their # */

struct formula *formula_new(void);
uint32_t formula_add(struct formula *f, struct term term);
uint32_t formula_add_name(struct formula *f, enum op op, const char *name);
uint32_t formula_add_number(struct formula *f, double number);
/* Adds an operation, or its result if constants decide that. */
uint32_t formula_add_folded(struct formula *f, struct term t);
/* A new formula, with only the terms and names that root depends on. */
struct formula *formula_prune(const struct formula *f, uint32_t root);
void formula_free(struct formula *f); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Formula, formula_free)

/* Fails with -EINVAL and the column. */
int formula_parse(const char *text, struct formula **out, struct error *err);
/* Text that parses to the same formula, or NULL if that would pass max_bytes. */
char *formula_print(const struct formula *f, size_t max_bytes);
/* Whether it has only numbers, names and arithmetic: nothing that depends on a host. */
bool formula_is_bound(const struct formula *f);

enum fault {
	FAULT_NONE,
	FAULT_DIVISION, /* by zero */
	FAULT_NOT_A_NUMBER,
};

struct outcome {
	double value;
	enum fault fault;
	/* Where this differs between two sets of values, a divisor is zero between them. */
	unsigned int negative_divisors;
};

/* One operator. Like perf's, `if`, & and | ignore an operand that cannot change the result. */
struct outcome formula_apply(enum op op, const struct outcome *args);
/* For a bound formula. values has one for each name. */
struct outcome formula_evaluate(const struct formula *f, const double *values);
/* The same, but fills in one outcome for each term. */
void formula_evaluate_terms(const struct formula *f, const double *values, struct outcome *all);

/* scale * numerator / denominator, each an index in the names. */
struct ratio {
	double scale;
	int numerator, denominator;
};

/* Whether a bound formula is no more than that, with a positive scale. */
bool formula_as_ratio(const struct formula *f, struct ratio *out);
