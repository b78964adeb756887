#include "cli/verify/loops.h"

#include <sys/mman.h>
#include <unistd.h>

#define CHAIN_BYTES (64 << 20)
#define LINK_BYTES 128 /* two cache lines, which some cores fetch together */
#define LINKS (CHAIN_BYTES / LINK_BYTES)
#define LINK(d, i) (&(d)->chain[(size_t)(i) * (LINK_BYTES / sizeof(void *))])

/* A sanitizer's calls would take windows out of the loop. */
#define LOOP __attribute__((noinline, no_sanitize("address", "undefined")))
#define OPAQUE(x) __asm__ volatile("" : "+r"(x))

void (*const loops[LOOPS])(struct loop_data *d, long turns) = {
	verify_loop_divides, verify_loop_branches, verify_loop_chase,
	verify_loop_nops,    verify_loop_faults,
};

static void *map(size_t bytes)
{
	void *p = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return p == MAP_FAILED ? NULL : p;
}

int loop_data_init(struct loop_data *d, struct error *err)
{
	*d = (struct loop_data){ .page_bytes = (size_t)getpagesize(), .random = 1 };
	d->link = d->chain = map(CHAIN_BYTES);
	d->pages = map(LOOP_MAX_FAULTS * d->page_bytes);
	if (!d->chain || !d->pages)
		return error_sys(err, "allocate the kernels' memory");
	madvise(d->pages, LOOP_MAX_FAULTS * d->page_bytes, MADV_NOHUGEPAGE);
	/* Each link goes in after a random earlier one, which keeps the whole one cycle. */
	*d->chain = d->chain;
	for (uint64_t i = 1; i < LINKS; i++) {
		d->random = LOOP_NEXT_RANDOM(d->random);

		void **before = LINK(d, (d->random >> 32) % i);
		*LINK(d, i) = *before;
		*before = LINK(d, i);
	}
	return 0;
}

void loop_data_reset(struct loop_data *d)
{
	madvise(d->pages, LOOP_MAX_FAULTS * d->page_bytes, MADV_DONTNEED);
	d->touched = 0;
}

void loop_data_clear(struct loop_data *d)
{
	if (d->chain)
		munmap(d->chain, CHAIN_BYTES);
	if (d->pages)
		munmap(d->pages, LOOP_MAX_FAULTS * d->page_bytes);
}

LOOP void verify_loop_divides(struct loop_data *d, long turns)
{
	for (uint64_t x = 0, divisor = 3; turns-- > 0;) {
		OPAQUE(divisor);
		x = (x | UINT64_C(1) << 62) / divisor;
		OPAQUE(x);
	}
}

LOOP void verify_loop_branches(struct loop_data *d, long turns)
{
	uint64_t x = d->random;

	while (turns-- > 0) {
		x = LOOP_NEXT_RANDOM(x);
		/* No compiler can turn this into a conditional move. */
		if (x >> 63)
			__asm__ volatile("nop");
	}
	d->random = x;
}

LOOP void verify_loop_chase(struct loop_data *d, long turns)
{
	void **link = d->link;

	while (turns-- > 0)
		link = *link;
	d->link = link;
}

LOOP void verify_loop_nops(struct loop_data *d, long turns)
{
	while (turns-- > 0)
		__asm__ volatile(".rept 64\nnop\n.endr");
}

LOOP void verify_loop_faults(struct loop_data *d, long turns)
{
	while (turns-- > 0)
		*(volatile char *)(d->pages + (size_t)d->touched++ * d->page_bytes) = 1;
}
