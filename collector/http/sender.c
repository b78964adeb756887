#include "collector/http/sender.h"

#include <string.h>

/* DNS ignores case. A wildcard is no pattern here: it would let one key speak for a fleet. */
static bool is_among(const char *host, const char *const *hosts)
{
	for (; *hosts; hosts++)
		if (g_ascii_strcasecmp(*hosts, host) == 0)
			return true;
	return false;
}

static const char *stranger_in(const GArray *labels, const char *const *hosts)
{
	ARRAY_EACH(const struct batch_label, label, labels) {
		if (strcmp(label->name, "host") == 0 && !is_among(label->value, hosts))
			return label->value;
	}
	return NULL;
}

int sender_check(const struct batch *b, const char *const *hosts, struct error *err)
{
	const char *stranger = stranger_in(b->labels, hosts);

	for (guint i = 0; !stranger && i < b->label_sets->len; i++)
		stranger = stranger_in(b->label_sets->pdata[i], hosts);
	return stranger ? sender_check_host(stranger, hosts, err) : 0;
}

int sender_check_host(const char *host, const char *const *hosts, struct error *err)
{
	if (is_among(host, hosts))
		return 0;

	g_autofree char *names = g_strjoinv(", ", (char **)hosts);
	return error_set(err, -EPERM,
			 "this is from the host '%.255s', but the client certificate is for "
			 "'%.255s'; set the agent's --host, or give it its own certificate",
			 host, names);
}
