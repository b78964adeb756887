/*
 * outbox FILE: copies standard input into FILE, a PCI device's memory that the host shares. Unlike
 * the console it is fast, and unlike a disk it never makes the guest wait in the host's time.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: outbox FILE");

	struct stat file;
	int fd = open(argv[1], O_RDWR);
	if (fd < 0 || fstat(fd, &file) < 0)
		err(1, "open %s", argv[1]);

	/* Device memory takes only aligned stores, which memcpy does not promise. */
	volatile uint64_t *to = mmap(NULL, file.st_size, PROT_WRITE, MAP_SHARED, fd, 0);
	if (to == MAP_FAILED)
		err(1, "map %s", argv[1]);

	/* The input is a tar archive, which is whole blocks. */
	uint64_t block[64];
	for (off_t left = file.st_size; fread(block, sizeof(block), 1, stdin) == 1;) {
		left -= sizeof(block);
		if (left < 0)
			errx(1, "more than %lld bytes to fetch", (long long)file.st_size);
		for (size_t i = 0; i < sizeof(block) / sizeof(*block); i++)
			*to++ = block[i];
	}
	return 0;
}
