/* functions_of FILE: for each address on standard input, the start and name that Saccade finds. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "symbols/image.h"

int main(int argc, char **argv)
{
	g_autoptr(Image) image = NULL;
	struct error err;
	char line[64];

	if (image_read(argc == 2 ? open(argv[1], O_RDONLY) : -1, NULL, &image, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t start = 0;
		const char *name =
			symtab_find(image->symbols, g_ascii_strtoull(line, NULL, 16), &start);

		printf("%" PRIx64 " %s\n", start, name ? name : "");
	}
	return 0;
}
