#include "collector/names/reader.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "collector/names/extract.h"

#define CHILD_FLAG "--read-debug-file"
#define SUPPLEMENT_FD 3
#define MIB (INT64_C(1) << 20)
#define BASE_TIME_NS MINUTE
#define TIME_PER_MIB_NS SECOND
#define BASE_MEMORY (1024 * MIB)
/* Compressed DWARF unpacks to several times its size, and libdw's tables of lines to more. */
#define MEMORY_PER_BYTE 16
#define POLL_US 5000

static int64_t size_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? st.st_size : 0;
}

static void limit_self(int64_t input_bytes)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
	/* Not under a sanitizer, whose shadow memory counts as data. */
	rlim_t bytes = (rlim_t)(BASE_MEMORY + MEMORY_PER_BYTE * input_bytes);

	setrlimit(RLIMIT_DATA, &(struct rlimit){ bytes, bytes });
#endif
}

void reader_run_if_child(int argc, char **argv)
{
	if (argc != 3 || strcmp(argv[1], CHILD_FLAG) != 0)
		return;

	int supplement_fd = size_of(SUPPLEMENT_FD) > 0 ? SUPPLEMENT_FD : -1;
	bool done;

	limit_self(size_of(STDIN_FILENO) + size_of(supplement_fd));
	if (strcmp(argv[2], "survey") == 0) {
		struct debug_file file = debug_file_survey(STDIN_FILENO);

		done = write(STDOUT_FILENO, &file, sizeof(file)) == sizeof(file);
	} else {
		done = extract_index(STDIN_FILENO, supplement_fd, strcmp(argv[2], "lines") == 0,
				     stdout);
	}
	_exit(done ? STATUS_DONE : STATUS_FAILED);
}

static int await(pid_t pid, int64_t input_bytes, const atomic_bool *stop, struct error *err)
{
	int64_t limit_ns = BASE_TIME_NS + input_bytes / MIB * TIME_PER_MIB_NS;
	int64_t deadline_ns = monotonic_ns() + limit_ns;
	int status = 0;
	pid_t ended;

	while ((ended = waitpid(pid, &status, WNOHANG)) == 0 && !*stop &&
	       monotonic_ns() < deadline_ns)
		g_usleep(POLL_US);
	if (ended < 0)
		return error_sys(err, "cannot wait for the process that reads it");
	if (ended == 0) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		if (*stop)
			return error_set(err, -ECANCELED, "the collector is stopping");
		return error_set(err, -ENOEXEC, "it is damaged: reading it took more than %d s",
				 (int)(limit_ns / SECOND));
	}
	return status == 0 ? 0 : error_set(err, -ENOEXEC, "it is damaged, and cannot be read");
}

static int run_child(const char *task, int fd, int supplement_fd, const atomic_bool *stop,
		     GBytes **out, struct error *err)
{
	const char *argv[] = { "/proc/self/exe", program_invocation_name, CHILD_FLAG, task, NULL };
	/* Nothing that the child calls asks debuginfod today, and no later libdw shall. */
	g_auto(GStrv) env = g_environ_unsetenv(g_get_environ(), "DEBUGINFOD_URLS");
	AUTO_CLOSE int out_fd = memfd_create("saccade-index", MFD_CLOEXEC);
	g_autoptr(GError) why = NULL;
	GPid pid;

	if (out_fd < 0)
		return error_sys(err, "cannot make room for its names");
	/* If whoever started this program ignores the signal, the child's status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	if (!g_spawn_async_with_pipes_and_fds(
		    NULL, argv, (const char *const *)env,
		    G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO, NULL, NULL, fd, out_fd,
		    -1, &supplement_fd, &(int){ SUPPLEMENT_FD }, supplement_fd >= 0, &pid, NULL,
		    NULL, NULL, &why))
		return error_set(err, -EIO, "cannot start a process to read it: %s", why->message);

	int rc = await(pid, size_of(fd) + size_of(supplement_fd), stop, err);
	if (rc < 0)
		return rc;

	g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(out_fd, FALSE, &why);
	if (!mapped)
		return error_set(err, -EIO, "%s", why->message);
	*out = g_mapped_file_get_bytes(mapped);
	return 0;
}

int reader_survey(int fd, const atomic_bool *stop, struct debug_file *out, struct error *err)
{
	g_autoptr(GBytes) bytes = NULL;
	int rc = run_child("survey", fd, -1, stop, &bytes, err);

	if (rc < 0)
		return rc;

	const struct debug_file *f = g_bytes_get_data(bytes, NULL);
	bool whole = g_bytes_get_size(bytes) == sizeof(*f) && !f->id[DEBUG_ID_SIZE - 1] &&
		     !f->supplement[DEBUG_ID_SIZE - 1];

	if (whole && debug_file_fault(f))
		return error_set(err, -ENOEXEC, "%s", debug_file_fault(f));
	if (!whole || !(is_build_id(f->id) || is_content_id(f->id)) ||
	    (*f->supplement && !is_build_id(f->supplement)))
		return error_set(err, -ENOEXEC, "it is damaged, and cannot be identified");
	*out = *f;
	return 0;
}

int reader_index(int fd, int supplement_fd, const atomic_bool *stop, GBytes **out,
		 struct error *err)
{
	g_autoptr(GBytes) index = NULL;
	int rc = run_child("lines", fd, supplement_fd, stop, &index, err);

	if (rc == -ENOEXEC)
		rc = run_child("names", fd, supplement_fd, stop, &index, err);
	if (rc < 0)
		return rc;
	if (!index_is_richer(index, NULL))
		return error_set(err, -ENODATA, "it has no function whose name can be read");
	*out = g_steal_pointer(&index);
	return 0;
}
