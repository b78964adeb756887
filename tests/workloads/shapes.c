/* shapes [MS]: works that long at the bottom of each of several stacks that are hard to unwind. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "tests/workloads/workload.h"

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define LEAF(name)                                                                                 \
	FUNCTION void name(void)                                                                   \
	{                                                                                          \
		KEEP(#name);                                                                       \
		burn(20000);                                                                       \
	}

static int64_t each_ns;
static volatile sig_atomic_t alarmed;

/* Both call fn and have no unwind rules. The second also uses the frame pointer for a count. */
void only_framed(void (*fn)(void));
void lawless(void (*fn)(void));

#define ASSEMBLY(name, code)                                                                       \
	__asm__(".text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name          \
		":\n" code "\n.size " #name ", . - " #name)
#ifdef __x86_64__
ASSEMBLY(only_framed, "push %rbp; mov %rsp, %rbp; sub $48, %rsp; call *%rdi; leave; ret");
ASSEMBLY(lawless, "push %rbp; xor %ebp, %ebp; call *%rdi; pop %rbp; ret");
#else
ASSEMBLY(only_framed, "stp x29, x30, [sp, -64]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 64; ret");
ASSEMBLY(lawless, "stp x29, x30, [sp, -16]!; mov x29, 0; blr x0; ldp x29, x30, [sp], 16; ret");
#endif

LEAF(plain)
LEAF(under_buffer)
LEAF(under_huge_buffer)
LEAF(under_alloca)
LEAF(under_libc)
LEAF(under_signal)
LEAF(under_alarm)
LEAF(under_other_stack)
LEAF(under_framed)
LEAF(under_lawless)
LEAF(in_thread)

FUNCTION void repeat(void (*fn)(void))
{
	for (int64_t end_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) + each_ns;
	     read_clock(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
		fn();
}

/* Most of its pages are never touched. What it does hold must stay on this host. */
FUNCTION void with_buffer(void)
{
	char buffer[60 << 10];

	snprintf(buffer, 64, "secret-%d", 7 * 11 * 13);
	KEEP(buffer);
	repeat(under_buffer);
}

FUNCTION void with_huge_buffer(void)
{
	char buffer[300 << 10];

	KEEP(buffer);
	repeat(under_huge_buffer);
}

FUNCTION void with_alloca(size_t bytes)
{
	_Alignas(256) char aligned[256];

	KEEP(aligned);
	KEEP(alloca(bytes));
	repeat(under_alloca);
}

FUNCTION int compare(const void *a, const void *b)
{
	repeat(under_libc);
	return 0;
}

FUNCTION void on_signal(int number)
{
	repeat(number == SIGUSR1   ? under_signal
	       : number == SIGUSR2 ? under_other_stack
				   : under_alarm);
	alarmed = number == SIGALRM;
}

FUNCTION void raising(int number, int flags)
{
	sigaction(number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = flags }, NULL);
	raise(number);
}

FUNCTION void interrupted(void)
{
	while (!alarmed)
		continue;
}

FUNCTION void with_alarm(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 30000 }, NULL);
	interrupted();
}

FUNCTION void reads_clock(void)
{
	for (int i = 0; i < 200; i++)
		read_clock(CLOCK_MONOTONIC);
}

FUNCTION void calls_kernel(void)
{
	for (int i = 0; i < 200; i++)
		syscall(SYS_getppid);
}

FUNCTION void framed_callee(void)
{
	repeat(under_framed);
}

FUNCTION void lawless_callee(void)
{
	repeat(under_lawless);
}

FUNCTION void *thread_main(void *unused)
{
	repeat(in_thread);
	return NULL;
}

FUNCTION void each_shape(size_t bytes)
{
	static char other_stack[64 << 10];
	int pair[2] = { 0 };
	pthread_t thread;

	repeat(plain);
	with_buffer();
	with_huge_buffer();
	with_alloca(bytes);
	qsort(pair, 2, sizeof(*pair), compare);
	with_alarm();
	raising(SIGUSR1, 0);
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	raising(SIGUSR2, SA_ONSTACK);
	repeat(reads_clock);
	repeat(calls_kernel);
	only_framed(framed_callee);
	lawless(lawless_callee);
	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	each_ns = (int64_t)(argument(argc, argv, 1, 100) * 1e6);
	each_shape(1000 + (size_t)argc);
	return 0;
}
