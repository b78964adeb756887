#include "base/mask.h"

#include <string.h>

void mask_passwords(char *text)
{
	char *scheme_end = strstr(text, "://"), *at = strrchr(text, '@');

	if (!at)
		return;

	char *start = at;
	if (scheme_end && scheme_end < at)
		start = scheme_end + strlen("://");
	else
		while (start > text && start[-1] != ' ')
			start--;
	memset(start, '*', (size_t)(at - start));
}
