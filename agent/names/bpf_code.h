/* The kernel's compiled BPF programs, and the trampolines that it announces. */
#pragma once

#include "agent/process/change.h"
#include "symbols/symtab.h"

struct bpf_code;

/* Those that are loaded now. listed has their names but not their sizes. */
struct bpf_code *bpf_code_new(const struct symtab *listed);
void bpf_code_apply(struct bpf_code *code, const struct change *c);
/* The name, until the next change, or NULL. */
const char *bpf_code_find(const struct bpf_code *code, uint64_t address, uint64_t *start);
void bpf_code_free(struct bpf_code *code);
