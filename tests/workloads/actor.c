/*
 * Does to itself what processes do, as its arguments say: `actor spin 100 chroot / spin 100`.
 * Builds with another NAME of the same length differ in nothing but that name.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#ifndef NAME
#define NAME alpha
#endif
#define PAGE 4096L
#define LOOP_BYTES 128
#define ALL (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define ON_ITS_OWN_PAGE __attribute__((noinline, section("paged"), aligned(PAGE)))

/* It refers to nothing, so it runs wherever it is copied to. */
ON_ITS_OWN_PAGE void NAME(long turns)
{
	burn(turns);
}

ON_ITS_OWN_PAGE void next_page(void)
{
}

static void (*loop)(long) = NAME; /* what `spin` calls */
static void *library;
static char **words;

static void must(bool done)
{
	if (done)
		return;
	perror(words[-1]);
	exit(1);
}

static char *word(void)
{
	must(*words != NULL);
	return *words++;
}

static long number(void)
{
	return strtol(word(), NULL, 0);
}

static char *page_of_loop(void)
{
	return (char *)loop - (uintptr_t)loop % PAGE;
}

/* MILLISECONDS of CPU time */
static void spin(void)
{
	int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + number() * 1000000;

	while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
		loop(300000);
}

/* TEXT, for its thread */
static void name(void)
{
	prctl(PR_SET_NAME, word());
}

/* Prints its PID and the address of its loop, and waits for a line. */
static void wait_for_line(void)
{
	char c;

	printf("%d %p\n", getpid(), (void *)loop);
	fflush(stdout);
	must(read(0, &c, 1) == 1);
}

/* COUNT children, one after the other, each of which does the rest */
static void forks(void)
{
	int status;

	for (long n = number(); n > 0; n--) {
		if (fork() == 0)
			return;
		must(wait(&status) > 0 && status == 0);
	}
	exit(0);
}

static void *act(void *unused);

/* Another thread does the rest, while the first one will `stay` or `leave`. */
static void thread(void)
{
	bool stay = strcmp(word(), "stay") == 0;
	pthread_t other;

	must(pthread_create(&other, NULL, act, NULL) == 0);
	if (stay)
		pthread_join(other, NULL);
	syscall(SYS_exit, 0);
}

/* PATH, which does the rest */
static void exec(void)
{
	must(execv(*words, words) == 0);
}

/* Likewise, from a copy in memory. */
static void exec_memfd(void)
{
	int from = open(*words, O_RDONLY), to = memfd_create("program", MFD_CLOEXEC);

	must(sendfile(to, from, NULL, 1 << 30) > 0 && fexecve(to, words, environ) == 0);
}

/* PATH of a library */
static void load(void)
{
	library = dlopen(word(), RTLD_NOW);
	must(library != NULL);
	loop = *(void (**)(long))dlsym(library, "loop");
}

static void unload(void)
{
	must(dlclose(library) == 0);
}

/* PATH, and the OFFSET of a loop in it, whatever else it holds */
static void map(void)
{
	int fd = open(word(), O_RDONLY);
	long offset = number();
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_POPULATE, fd,
			  offset - offset % PAGE);

	must(page != MAP_FAILED && close(fd) == 0);
	loop = (void (*)(long))(page + offset % PAGE);
}

/* Puts a loop among bytes that no file has: on a `new` page, or `over` the present loop. */
static void generate(void)
{
	bool over = strcmp(word(), "over") == 0;
	size_t at = over ? (uintptr_t)loop % PAGE : 0;
	char code[LOOP_BYTES];

	memcpy(code, (void *)NAME, sizeof(code));

	char *page = mmap(over ? page_of_loop() : NULL, PAGE, ALL,
			  ANONYMOUS | (over ? MAP_FIXED : 0), -1, 0);
	must(page != MAP_FAILED);
	memcpy((char *)memset(page, 0xa5, PAGE) + at, code, sizeof(code));
	__builtin___clear_cache(page, page + PAGE);
	loop = (void (*)(long))(page + at);
}

/* Moves the page of a generated loop, of which the kernel says nothing. */
static void move(void)
{
	char *to = mmap(NULL, PAGE, PROT_NONE, ANONYMOUS, -1, 0);

	must(mremap(page_of_loop(), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
	loop = (void (*)(long))to;
}

/* COUNT executable mappings */
static void litter(void)
{
	for (long n = number(); n > 0; n--)
		must(mmap(NULL, PAGE, n % 2 ? ALL : PROT_READ | PROT_EXEC, ANONYMOUS, -1, 0) !=
		     MAP_FAILED);
}

struct range {
	char *start;
	size_t len;
};

static int find_text(struct dl_phdr_info *program, size_t size, void *range)
{
	for (const ElfW(Phdr) *h = program->dlpi_phdr; h < program->dlpi_phdr + program->dlpi_phnum;
	     h++) {
		uintptr_t start = program->dlpi_addr + h->p_vaddr, end = start + h->p_memsz;

		if (h->p_type == PT_LOAD && (h->p_flags & PF_X))
			*(struct range *)range = (struct range){
				(char *)NAME - ((uintptr_t)NAME - start / PAGE * PAGE),
				(end + PAGE - 1) / PAGE * PAGE - start / PAGE * PAGE
			};
	}
	return 1;
}

/* As huge-page loaders do: all of its code by `mremap` or `memfd`, or the loop's page `fixed`. */
static void copy(void)
{
	const char *how = word();
	struct range r = { page_of_loop(), PAGE };

	if (strcmp(how, "fixed") != 0)
		dl_iterate_phdr(find_text, &r);

	char *saved = mmap(NULL, r.len, ALL, ANONYMOUS, -1, 0);
	memcpy(saved, r.start, r.len);
	__builtin___clear_cache(saved, saved + r.len);
	if (strcmp(how, "mremap") == 0) {
		must(mremap(saved, r.len, r.len, MREMAP_MAYMOVE | MREMAP_FIXED, r.start) ==
		     r.start);
	} else if (strcmp(how, "memfd") == 0) {
		int fd = memfd_create("text", 0);

		must(write(fd, saved, r.len) > 0 &&
		     mmap(r.start, r.len, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
			     r.start);
	} else {
		must(mmap(r.start, r.len, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) ==
		     r.start);
		memcpy(r.start, saved, r.len);
	}
	must(mprotect(r.start, r.len, PROT_READ | PROT_EXEC) == 0);
}

static void own_mounts(void)
{
	must(unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, NULL) == 0);
}

/* FOLDER, and where it is to appear */
static void bind(void)
{
	const char *from = word();

	must(mount(from, word(), "", MS_BIND, NULL) == 0);
}

/* FOLDER TYPE OPTIONS */
static void mount_new(void)
{
	const char *folder = word(), *type = word();

	must(mount(type, folder, type, 0, word()) == 0);
}

/* FOLDER */
static void change_root(void)
{
	must(chroot(word()) == 0 && chdir("/") == 0);
}

/* FOLDER, which is a mount */
static void pivot(void)
{
	must(chdir(word()) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
	     umount2(".", MNT_DETACH) == 0 && chdir("/") == 0);
}

/* UID */
static void user(void)
{
	uid_t uid = (uid_t)number();

	must(setgid(uid) == 0 && setuid(uid) == 0);
}

static const struct {
	const char *word;
	void (*fn)(void);
} verbs[] = {
	{ "spin", spin },
	{ "name", name },
	{ "wait", wait_for_line },
	{ "forks", forks },
	{ "thread", thread },
	{ "exec", exec },
	{ "exec-memfd", exec_memfd },
	{ "load", load },
	{ "unload", unload },
	{ "map", map },
	{ "generate", generate },
	{ "move", move },
	{ "litter", litter },
	{ "copy", copy },
	{ "unshare", own_mounts },
	{ "bind", bind },
	{ "mount", mount_new },
	{ "chroot", change_root },
	{ "pivot", pivot },
	{ "user", user },
};

static void *act(void *unused)
{
	while (*words) {
		const char *verb = word();
		size_t i = 0;

		while (strcmp(verbs[i].word, verb) != 0)
			must(++i < sizeof(verbs) / sizeof(*verbs));
		verbs[i].fn();
	}
	exit(0);
}

int main(int argc, char **argv)
{
	words = argv + 1;
	act(NULL);
}
