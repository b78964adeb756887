#include "exporter/destination.h"

#include <string.h>

#include "base/text.h"

int destination_open(const char *urls, const struct credential_files *files,
		     struct destination **out, struct error *err)
{
	g_autoptr(Destination) d = g_new(struct destination, 1);
	g_auto(GStrv) each = text_urls(urls);

	*d = (struct destination){ g_strdup(urls),
				   g_ptr_array_new_with_free_func((GDestroyNotify)g_uri_unref) };

	int rc = credentials_init(&d->credentials, files, err);

	if (rc < 0)
		return rc;
	for (char **url = each; *url; url++) {
		GUri *uri = g_uri_parse(*url, G_URI_FLAGS_NONE, NULL);

		g_ptr_array_add(d->uris, uri);
		if (files->token && g_uri_get_userinfo(uri))
			return error_set(err, -EINVAL,
					 "a request cannot carry both a token and the user in the "
					 "collector's URL; keep one");
	}
	*out = g_steal_pointer(&d);
	return 0;
}

bool destination_is_same(const struct destination *a, const struct destination *b)
{
	/* The paths are interned. */
	return strcmp(a->urls, b->urls) == 0 && memcmp(&a->credentials.files, &b->credentials.files,
						       sizeof(struct credential_files)) == 0;
}

struct destination *destination_copy(const struct destination *d)
{
	const struct credentials *c = &d->credentials;
	struct destination copy = { g_strdup(d->urls),
				    g_ptr_array_ref(d->uris),
				    { c->files, g_strdup(c->token), g_strdup(c->versions) } };

	return g_memdup2(&copy, sizeof(copy));
}

void destination_free(struct destination *d)
{
	if (!d)
		return;
	credentials_clear(&d->credentials);
	g_ptr_array_unref(d->uris);
	g_free(d->urls);
	g_free(d);
}
