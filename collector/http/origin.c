#include "collector/http/origin.h"

#include <arpa/inet.h>
#include <glib.h>
#include <string.h>

char *origin_name(const char *authority)
{
	bool is_v6 = *authority == '[';
	const char *name = authority + is_v6;
	size_t len = strcspn(name, is_v6 ? "]" : ":");

	return g_ascii_strdown(name, (gssize)(len - (len > 0 && name[len - 1] == '.')));
}

bool origin_is_safe_name(const char *name, const char *const *ours)
{
	struct in6_addr unused;

	if (inet_pton(AF_INET, name, &unused) == 1 || inet_pton(AF_INET6, name, &unused) == 1 ||
	    strcmp(name, "localhost") == 0)
		return true;
	for (; *ours; ours++) {
		g_autofree char *our = origin_name(*ours);

		if (strcmp(our, name) == 0)
			return true;
	}
	return false;
}

/* A proxy may rewrite Host, and may take https for our http. */
static bool is_own_origin(const struct origin_headers *h, const char *const *ours)
{
	if (!g_str_has_prefix(h->origin, "http://") && !g_str_has_prefix(h->origin, "https://"))
		return false;

	const char *authority = strchr(h->origin, '/') + 2;

	for (; *ours; ours++)
		if (g_ascii_strcasecmp(authority, *ours) == 0)
			return true;
	return h->host && g_ascii_strcasecmp(authority, h->host) == 0;
}

bool origin_is_foreign(const struct origin_headers *h, const char *const *ours, bool is_page)
{
	if (h->origin && !is_own_origin(h, ours))
		return true;
	if (!h->site || strcmp(h->site, "same-origin") == 0 || strcmp(h->site, "none") == 0)
		return false;
	return !is_page || g_strcmp0(h->mode, "navigate") != 0 ||
	       g_strcmp0(h->dest, "document") != 0;
}
