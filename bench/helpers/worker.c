/*
 * worker spin | fault | redis SOCKET PID | run COMMAND..
 *
 * For each number on its input, does that many units of one kind of work, and prints the CPU time
 * and the wall time that they took, in nanoseconds. Its CPU stays busy in between.
 */
#include <err.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

/* For whatever the switch between two slices set off to end. */
#define GUARD_NS 1000000
#define SPIN_TURNS 10000
#define FAULT_PAGES 256
#define REDIS_KEYS 10000
#define LAST_REPLY "+PONG\r\n"

static struct arena arena;
static char **command;
static int server = -1;
static clockid_t server_clock;

FUNCTION static void spin(void)
{
	burn(SPIN_TURNS);
}

FUNCTION static void touch_pages(void)
{
	while (arena.used < FAULT_PAGES)
		fault(&arena);
	arena_reset(&arena);
}

static void run_command(void)
{
	int status;
	pid_t child = fork();

	if (child == 0) {
		execv(command[0], command);
		_exit(127);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
		errx(1, "%s failed", command[0]);
}

static void ask_redis(void)
{
	static unsigned int seed = 1;
	static char reply[1 << 16];
	int k = rand_r(&seed) % REDIS_KEYS;
	size_t got = 0, last = strlen(LAST_REPLY);
	char request[512];
	int len = snprintf(request, sizeof(request),
			   "SET k%d value\r\nGET k%d\r\nINCR n%d\r\nLPUSH list %d\r\n"
			   "LRANGE list 0 19\r\nLTRIM list 0 99\r\nSADD set m%d\r\n"
			   "HSET hash f%d value\r\nZADD ranks %d m%d\r\nPING\r\n",
			   k, k, k, k, k, k, rand_r(&seed), k);

	if (write(server, request, (size_t)len) != len)
		err(1, "write to redis");
	while (got < last || memcmp(reply + got - last, LAST_REPLY, last) != 0) {
		ssize_t n = read(server, reply + got, sizeof(reply) - got);

		if (n <= 0)
			errx(1, "redis did not answer");
		got += (size_t)n;
	}
}

static void connect_redis(const char *path, pid_t pid)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	server = socket(AF_UNIX, SOCK_STREAM, 0);
	if (connect(server, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    clock_getcpuclockid(pid, &server_clock) != 0)
		err(1, "reach redis");
}

static int64_t cpu_ns(void)
{
	struct rusage children;
	struct timeval sum;

	getrusage(RUSAGE_CHILDREN, &children);
	sum.tv_sec = children.ru_utime.tv_sec + children.ru_stime.tv_sec;
	sum.tv_usec = children.ru_utime.tv_usec + children.ru_stime.tv_usec;
	return (sum.tv_sec * 1000000 + sum.tv_usec) * 1000 + read_clock(CLOCK_THREAD_CPUTIME_ID) +
	       (server < 0 ? 0 : read_clock(server_clock));
}

/* Returns 0 at the end of the input. */
static long await_order(void)
{
	char line[32];

	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0) == 0)
		sched_yield();
	if (!fgets(line, sizeof(line), stdin))
		return 0;
	for (int64_t end = read_clock(CLOCK_MONOTONIC) + GUARD_NS;
	     read_clock(CLOCK_MONOTONIC) < end;)
		;
	return strtol(line, NULL, 10);
}

int main(int argc, char **argv)
{
	void (*unit)(void) = spin;

	/* An order can be for work without end. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (argc == 2 && strcmp(argv[1], "fault") == 0) {
		arena = arena_new();
		unit = touch_pages;
	} else if (argc == 4 && strcmp(argv[1], "redis") == 0) {
		connect_redis(argv[2], (pid_t)strtol(argv[3], NULL, 10));
		unit = ask_redis;
	} else if (argc > 2 && strcmp(argv[1], "run") == 0) {
		command = argv + 2;
		unit = run_command;
	} else if (argc != 2 || strcmp(argv[1], "spin") != 0) {
		errx(2, "usage: worker spin | fault | redis SOCKET PID | run COMMAND..");
	}
	for (long units; (units = await_order()) > 0;) {
		int64_t cpu = cpu_ns(), wall = read_clock(CLOCK_MONOTONIC);

		while (units-- > 0)
			unit();
		wall = read_clock(CLOCK_MONOTONIC) - wall;
		printf("%lld %lld\n", (long long)(cpu_ns() - cpu), (long long)wall);
		fflush(stdout);
	}
	return 0;
}
