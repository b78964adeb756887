#include "agent/names/bpf_code.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/array.h"
#include "base/fd.h"

#define MAX_SUBPROGRAMS 256

struct bpf_code {
	GTree *ranges;
};

struct range {
	uint64_t start, end;
	char name[];
};

/* Ranges that overlap are equal, so a new one replaces what is left of an old one. */
static int by_range(const void *a, const void *b, void *unused)
{
	const struct range *x = a, *y = b;

	return (x->start >= y->end) - (y->start >= x->end);
}

void bpf_code_apply(struct bpf_code *code, const struct change *c)
{
	size_t len = strlen(c->name) + 1;
	g_autofree struct range *range = g_malloc(sizeof(*range) + len);

	*range = (struct range){ c->start, c->end };
	memcpy(range->name, c->name, len);
	while (c->start < c->end && g_tree_remove(code->ranges, range))
		continue;
	if (*c->name && c->start < c->end) {
		g_tree_insert(code->ranges, range, range);
		range = NULL;
	}
}

static void add_program(struct bpf_code *code, uint32_t id, const struct symtab *listed)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	uint64_t starts[MAX_SUBPROGRAMS] = { 0 }, start;
	uint32_t sizes[MAX_SUBPROGRAMS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_SUBPROGRAMS,
				      .nr_jited_func_lens = MAX_SUBPROGRAMS,
				      .jited_ksyms = (uintptr_t)starts,
				      .jited_func_lens = (uintptr_t)sizes };

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) < 0)
		return;
	for (size_t i = 0; i < MAX_SUBPROGRAMS && starts[i]; i++) {
		const char *name = symtab_find(listed, starts[i], &start);

		if (name && start == starts[i])
			bpf_code_apply(code, &(struct change){ .start = start,
							       .end = start + sizes[i],
							       .name = name });
	}
}

struct bpf_code *bpf_code_new(const struct symtab *listed)
{
	struct bpf_code *code = g_new(struct bpf_code, 1);

	code->ranges = g_tree_new_full(by_range, NULL, g_free, NULL);
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
		add_program(code, id, listed);
	return code;
}

const char *bpf_code_find(const struct bpf_code *code, uint64_t address, uint64_t *start)
{
	const struct range *range =
		g_tree_lookup(code->ranges, &(struct range){ address, address + 1 });

	if (!range)
		return NULL;
	*start = range->start;
	return range->name;
}

void bpf_code_free(struct bpf_code *code)
{
	g_tree_unref(code->ranges);
	g_free(code);
}
