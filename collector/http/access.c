#include "collector/http/access.h"

#include <pthread.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/token.h"

struct access {
	struct access_opts opts;
	struct tls *tls;
	pthread_mutex_t lock;
	struct token_set *tokens[ROLE_ANYONE], *adopted[ROLE_ANYONE];
};

const char *role_name(enum role role)
{
	return (const char *[]){ "ingest", "read", "admin", "none" }[role];
}

static int load_tokens(struct access *a, enum role role, struct error *err)
{
	struct token_set *fresh;

	if (token_set_read(a->opts.token_files[role], &fresh, err) < 0)
		return error_wrap(err, -EIO, "%s tokens", role_name(role));
	pthread_mutex_lock(&a->lock);

	struct token_set *old = a->tokens[role];

	a->tokens[role] = fresh;
	pthread_mutex_unlock(&a->lock);
	token_set_free(old);
	return 0;
}

int access_open(const struct access_opts *opts, struct access **out, struct error *err)
{
	g_autoptr(Access) a = g_new0(struct access, 1);

	a->opts = *opts;
	pthread_mutex_init(&a->lock, NULL);
	for (enum role role = 0; role < ROLE_ANYONE; role++)
		if (opts->token_files[role] && load_tokens(a, role, err) < 0)
			return -EIO;
	if (opts->tls.cert && tls_open(&opts->tls, &a->tls, err) < 0)
		return -EIO;
	*out = g_steal_pointer(&a);
	return 0;
}

/* Each stands alone, so that a bad certificate cannot keep a leaked token alive. */
void access_reload(struct access *a)
{
	g_autoptr(GString) done = g_string_new(NULL);
	struct error err;

	for (enum role role = 0; role < ROLE_ANYONE; role++) {
		if (!a->opts.token_files[role])
			continue;
		if (load_tokens(a, role, &err) < 0)
			log_warn("keeping the old %s", err.text);
		else
			g_string_append_printf(done, ", %s tokens", role_name(role));
	}
	if (a->tls && tls_reload(a->tls, &err) < 0)
		log_warn("keeping the old certificates: %s", err.text);
	else if (a->tls)
		g_string_append(done, ", certificates");
	log_info("reloaded %s", done->len ? done->str + 2 : "nothing");
}

json_t *access_digests(struct access *a)
{
	LOCKED(&a->lock);
	json_t *all = json_object();

	for (enum role role = 0; role < ROLE_ANYONE; role++)
		if (a->tokens[role])
			json_object_set_new(all, role_name(role),
					    token_set_digests(a->tokens[role]));
	return all;
}

void access_adopt(struct access *a, const json_t *digests)
{
	LOCKED(&a->lock);

	for (enum role role = 0; role < ROLE_ANYONE; role++) {
		const json_t *its = json_object_get(digests, role_name(role));

		token_set_free(a->adopted[role]);
		a->adopted[role] = its ? token_set_of_digests(its) : NULL;
	}
}

void access_free(struct access *a)
{
	access_adopt(a, NULL);
	for (enum role role = 0; role < ROLE_ANYONE; role++)
		token_set_free(a->tokens[role]);
	tls_free(a->tls);
	pthread_mutex_destroy(&a->lock);
	g_free(a);
}

struct tls *access_tls(const struct access *a)
{
	return a->tls;
}

struct response access_check_visitor(struct access *a, const struct visitor *v, bool is_page)
{
	g_autofree char *name = v->headers.host ? origin_name(v->headers.host) : NULL;
	struct error err;

	if (name && !a->opts.any_name && !origin_is_safe_name(name, a->opts.names) &&
	    !(a->tls && tls_is_own_name(a->tls, name)))
		return response_refusal(REFUSAL_ORIGIN,
					"the collector does not answer to the name '%.255s'; use "
					"its address, or start it with --allow-host NAME",
					name);
	if (origin_is_foreign(&v->headers, a->opts.names, is_page))
		return response_refusal(REFUSAL_ORIGIN,
					"a page of another origin may not use the collector; if "
					"that is its proxy, start it with --allow-host NAME");
	if (a->opts.tls.client_ca && tls_peer_check(a->tls, v->tls, &err) < 0)
		return response_refusal(REFUSAL_CERTIFICATE, "%s", err.text);
	return (struct response){ 0 };
}

/* Each has a bit for each role. */
struct roles {
	unsigned int granted, guarded, adopted;
};

/* token may be NULL. */
static struct roles roles_of(struct access *a, const char *token)
{
	LOCKED(&a->lock);
	struct roles roles = { .guarded = 1U << ROLE_ADMIN };

	for (enum role role = 0; role < ROLE_ANYONE; role++) {
		const struct token_set *set = a->adopted[role] ? a->adopted[role] : a->tokens[role];

		roles.granted |= set && token && token_set_has(set, token) ? 1U << role : 0;
		roles.guarded |= set ? 1U << role : 0;
		roles.adopted |= a->adopted[role] ? 1U << role : 0;
	}
	return roles;
}

struct response access_check_role(struct access *a, const struct visitor *v, enum role needed)
{
	static const char *const wanted[] = {
		"sending batches needs a token from the collector's --ingest-token-file",
		"reading needs a token from the collector's --read-token-file",
		"this needs admin.token from the collector's data folder, or its --admin-token-file",
	};
	const char *token = token_in_header(v->authorization);
	struct roles all = roles_of(a, token);
	unsigned int roles = all.granted;
	bool is_open = !(all.guarded & 1U << needed);
	g_autofree char *remedy = g_strconcat(
		is_open ? "this needs none" : wanted[needed],
		all.adopted & 1U << needed ? " (of the collector that judges)" : "", NULL);

	if (!token && !is_open)
		return response_refusal(REFUSAL_TOKEN, "no token: %s; name it with --token-file",
					remedy);
	if (token && !roles)
		return response_refusal(REFUSAL_TOKEN, "wrong token: %s", remedy);
	if (token && needed != ROLE_ANYONE && !(roles & (1U << needed | 1U << ROLE_ADMIN)))
		return response_refusal(REFUSAL_TOKEN_KIND, "wrong kind of token, for %s only: %s",
					roles & 1U << ROLE_READ ? "reading" : "sending", remedy);
	if (needed == ROLE_INGEST && a->opts.tls.client_ca && !v->tls->hosts)
		return response_refusal(REFUSAL_CERTIFICATE,
					"sending batches needs a client certificate; give the "
					"agent --cert-file and --key-file");
	return (struct response){ 0 };
}
