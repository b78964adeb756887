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
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;

	if (image_read(fd, NULL, &image, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	while (fgets(line, sizeof(line), stdin)) {
		struct function f;
		bool found = image_function(image, fd, g_ascii_strtoull(line, NULL, 16), &f);

		printf("%" PRIx64 " %s\n", found ? f.start : 0, found ? f.name : "");
	}
	return 0;
}
