#include "agent/labels/environment.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/labels/variables.h"
#include "agent/process/procfs.h"
#include "base/clock.h"
#include "base/fd.h"

#define MAX_BYTES (1 << 20)

struct environment {
	uint32_t founder;     /* the process that ran exec */
	uint32_t failed_for;  /* the last process whose sample found nobody to ask */
	uint64_t start_stack; /* of the program that the values are of */
	char **values;
};

struct environment *environment_new(uint32_t pid)
{
	struct environment *e = g_rc_box_new0(struct environment);

	e->founder = pid;
	return e;
}

struct environment *environment_ref(struct environment *e)
{
	return g_rc_box_acquire(e);
}

static void clear(void *environment)
{
	g_strfreev(((struct environment *)environment)->values);
}

void environment_unref(struct environment *e)
{
	if (e)
		g_rc_box_release_full(e, clear);
}

/* Whatever has taken over a PID since the sample is younger than the sampled process. */
static bool runs_the_program(uint32_t pid, const struct sample_record *r)
{
	uint64_t ticks = r->started_ns / (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
	struct program now;

	if (!procfs_program(pid, &now) || now.start_stack != r->start_stack)
		return false;
	if (pid == r->pid || pid == r->visible_tid)
		return procfs_started_at(r->pid, r->started_ns);
	return now.started_ticks <= ticks;
}

static ssize_t read_all(uint32_t pid, char *bytes)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/environ", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = 0, got = 0;

	while (fd >= 0 && len < MAX_BYTES &&
	       (got = read(fd, bytes + len, (size_t)(MAX_BYTES - len))) > 0)
		len += got;
	if (fd >= 0 && got >= 0)
		return len;
	explicit_bzero(bytes, (size_t)len);
	return -1;
}

/* The other variables hold secrets, so they get pages of their own, which no core dump has. */
static char **read_from(uint32_t pid, const GArray *wanted, const struct sample_record *r)
{
	if (!runs_the_program(pid, r))
		return NULL;

	char *bytes =
		mmap(NULL, MAX_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char **values = NULL;

	if (bytes == MAP_FAILED)
		return NULL;
	madvise(bytes, MAX_BYTES, MADV_DONTDUMP);

	ssize_t len = read_all(pid, bytes);
	if (len >= 0 && runs_the_program(pid, r))
		values = variables_pick(wanted, bytes, (size_t)len);
	explicit_bzero(bytes, (size_t)MAX(len, 0));
	munmap(bytes, MAX_BYTES);
	return values;
}

char *const *environment_values(struct environment *e, const GArray *wanted,
				const struct sample_record *r, uint32_t parent)
{
	/* A thread can outlive the first, and a server its children. */
	const uint32_t witnesses[] = { r->pid, r->visible_tid, parent, e->founder };

	/* Between programs, or past the last, there is nothing to read or to check. */
	if (!r->start_stack || (r->flags & SAMPLE_IN_EXEC))
		return e->values;
	if (e->start_stack != r->start_stack) {
		g_strfreev(e->values);
		*e = (struct environment){ e->founder, .start_stack = r->start_stack };
	}
	if (e->values || e->failed_for == r->pid)
		return e->values;
	for (size_t i = 0; i < G_N_ELEMENTS(witnesses) && !e->values; i++)
		if (i == 0 || (witnesses[i] != r->pid && witnesses[i] != witnesses[i - 1]))
			e->values = read_from(witnesses[i], wanted, r);
	e->failed_for = r->pid;
	return e->values;
}
