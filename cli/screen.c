#include "cli/screen.h"

#include <fcntl.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "cli/terminal.h"

#define OTHER_SCREEN "\033[?1049h\033[?25l"
#define USUAL_SCREEN "\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE "\033[2K"
#define CLEAR_BELOW "\033[J"

static struct termios before;
static bool entered;
static int keys_fd = -1;

int screen_enter(void)
{
	/* Not standard input, which the shell shares, and which must not be left non-blocking. */
	keys_fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	tcgetattr(keys_fd, &before);
	entered = true;

	struct termios keys = before;

	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	/* A stop would leave the shell without its echo. */
	keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
	tcsetattr(keys_fd, TCSANOW, &keys);
	fputs(OTHER_SCREEN, stdout);
	return keys_fd;
}

void screen_show(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	size_t height = terminal_height();

	fputs(HOME, stdout);
	for (size_t i = 0; lines[i] && i < height; i++)
		printf("%s" CLEAR_LINE "%s", i ? "\n" : "", lines[i]);
	fputs(CLEAR_BELOW, stdout);
	fflush(stdout);
}

void screen_leave(void)
{
	if (!entered)
		return;
	entered = false;
	fputs(USUAL_SCREEN, stdout);
	fflush(stdout);
	tcsetattr(keys_fd, TCSANOW, &before);
}
