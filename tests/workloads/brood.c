/*
 * brood PAGES [GATE]: a tree of 1,000 short forks and threads, each of which touches so many pages.
 * With GATE, a FIFO, it starts when that is written to, writes to it when it is done, and stays.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define CHILDREN 100
#define GRANDCHILDREN 4
#define THREADS 5

static size_t bytes;

static void *touch(void *result)
{
	volatile char *pages =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		abort();
	madvise((void *)pages, bytes, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < bytes; at += (size_t)getpagesize())
		pages[at] = 1;
	return result;
}

static void fork_and_wait(void *(*run)(void *), int n)
{
	for (int i = 0; i < n; i++) {
		if (fork() == 0) {
			run(NULL);
			_exit(0);
		}
		wait(NULL);
	}
}

static void *child(void *result)
{
	pthread_t threads[THREADS];

	fork_and_wait(touch, GRANDCHILDREN);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, touch, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return touch(result);
}

static void pass(const char *gate, int mode)
{
	int fd = open(gate, mode);
	char byte;

	while (mode == O_RDONLY && read(fd, &byte, 1) > 0)
		;
	close(fd);
}

int main(int argc, char **argv)
{
	bytes = strtoul(argc > 1 ? argv[1] : "10", NULL, 10) * (size_t)getpagesize();
	if (argc > 2)
		pass(argv[2], O_RDONLY);
	touch(NULL);
	fork_and_wait(child, CHILDREN);
	if (argc > 2) {
		pass(argv[2], O_WRONLY);
		pause();
	}
	return 0;
}
