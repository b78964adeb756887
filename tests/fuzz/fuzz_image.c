/*
 * Any bytes as an ELF file, and again as a stack to unwind by its rules. Whatever function is found
 * must be one that starts at or before the address.
 */
#include <stdlib.h>
#include <string.h>

#include "agent/unwind/unwind.h"
#include "symbols/image.h"

#define PROBED_BYTES 0x2000
#define PROBE_STEP 61
#define STACK_START 0x7f0000000000

struct target {
	const struct image *image;
	struct step steps[UNWIND_MAX_FRAMES];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool spot_in(void *ctx, size_t depth, uint64_t address, struct spot *out)
{
	struct target *t = ctx;
	struct place place;

	address %= PROBED_BYTES;
	image_place(t->image, -1, address, &place);
	if (place.in_function && place.function.start > address)
		abort();
	if (place.in_function && depth == 0)
		g_free(demangle(place.function.name));
	t->steps[depth] = place.step;
	*out = (struct spot){ &t->steps[depth], place.in_function ? place.function.start : 0 };
	return depth < 4;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct target target;
	size_t stack_bytes = MIN(size, STACK_MAX_BYTES);
	g_autofree struct sample_record *r = g_malloc(sizeof(*r) + stack_bytes);
	g_autoptr(Image) image = NULL;
	struct error err;
	bool whole;

	if (!size || image_from_memory(data, size, &image, &err) < 0)
		return 0;
	target.image = image;
	*r = (struct sample_record){ .start_stack = STACK_START + stack_bytes,
				     .flags = SAMPLE_HAS_STACK,
				     .user_frames = 2,
				     .stack_bytes = (uint32_t)stack_bytes,
				     .stack_start = STACK_START };
	memcpy(r->stack, data, stack_bytes);
	for (size_t i = 0; i < SAMPLE_REGISTERS; i++)
		r->registers[i] = STACK_START + 64;
	for (uint64_t offset = size % PROBE_STEP; offset < PROBED_BYTES; offset += PROBE_STEP) {
		r->frames[0] = image_address(image, offset);
		unwind(offset % 2 ? &machine_arm64 : &machine_x86_64, r, spot_in, &target, &whole);
	}
	return 0;
}
