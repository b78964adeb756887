/* Any bytes as an ELF file. Whatever function is found must be one that contains the address. */
#include <stdlib.h>

#include "symbols/image.h"

#define PROBED_BYTES 0x4000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree void *copy = g_memdup2(data, size);
	g_autoptr(Image) image = NULL;
	struct error err;

	if (!copy || image_from_memory(copy, size, &image, &err) < 0)
		return 0;
	for (uint64_t offset = 0; offset < PROBED_BYTES; offset += 61) {
		uint64_t address = image_address(image, offset), start = UINT64_MAX;
		const char *name = symtab_find(image->symbols, address, &start);

		if (name && start > address)
			abort();
		g_free(name ? demangle(name) : NULL);
	}
	return 0;
}
