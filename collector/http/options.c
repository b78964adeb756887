#include "collector/http/options.h"

#include <string.h>

#include "base/array.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/token.h"
#include "base/units.h"
#include "collector/upkeep/data_folder.h"

#define DEFAULT_ADDRESS "127.0.0.1:7470"
#define DEFAULT_RATE "100"
#define OR_INSECURE ", listen on loopback behind a proxy, or add --insecure"

const struct flag http_flags[] = {
	{ "listen", 0, "HOST:PORT",
	  "where to listen (" DEFAULT_ADDRESS "); port 0 takes a free one" },
	{ "tls-cert", 0, "FILE", "serve https with this certificate and its chain, in PEM" },
	{ "tls-key", 0, "FILE", "its key" },
	{ "client-ca", 0, "FILE", "agents need a certificate for their host, signed by these" },
	{ "ingest-token-file", 0, "FILE", "sending needs one of these tokens, one to a line" },
	{ "read-token-file", 0, "FILE", "reading needs one of these" },
	{ "admin-token-file", 0, "FILE",
	  "these may do everything (admin.token in the data folder)" },
	{ "allow-host", 0, "NAME", "answer to this name too, as behind a proxy; may be repeated" },
	{ "insecure", 0, NULL, "allow an address beyond loopback, without TLS or tokens" },
	{ "max-rate", 0, "N",
	  "batches a second from a host, and queries from an address (" DEFAULT_RATE ")" },
	{ 0 },
};

static const char *danger_of(const struct access_opts *a)
{
	bool sends = !a->token_files[ROLE_INGEST], reads = !a->token_files[ROLE_READ];

	if (!a->tls.cert && (sends || reads))
		return "could read or send profiles, in plain text; give --tls-cert, --tls-key, "
		       "--ingest-token-file and --read-token-file" OR_INSECURE;
	if (!a->tls.cert)
		return "could overhear tokens and profiles; give --tls-cert and --tls-key" OR_INSECURE;
	if (sends && reads)
		return "could read and send profiles; give --ingest-token-file and "
		       "--read-token-file" OR_INSECURE;
	if (sends)
		return "could send profiles; give --ingest-token-file" OR_INSECURE;
	return reads ? "could read profiles; give --read-token-file" OR_INSECURE : NULL;
}

static int read_names(const GArray *params, struct http_options *o, struct error *err)
{
	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "allow-host") != 0)
			continue;
		if (!*p->value ||
		    p->value[strspn(p->value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:[]")])
			return error_set(err, -EINVAL,
					 "--allow-host: cannot read '%s'; write one name, like "
					 "profiles.example.com or profiles.example.com:8443",
					 p->value);
		g_ptr_array_add(o->names, (void *)p->value);
		o->has_allow_host = true;
	}
	g_ptr_array_add(o->names, (void *)o->address);
	g_ptr_array_add(o->names, NULL);
	o->access.names = (const char *const *)o->names->pdata;
	return 0;
}

int http_options_read(const GArray *params, struct http_options *o, struct error *err)
{
	const char *address = params_get(params, "listen"), *rate = params_get(params, "max-rate");
	const struct tls_files *tls = &o->access.tls;

	*o = (struct http_options){
		.address = address ? address : DEFAULT_ADDRESS,
		.access.token_files = { params_get(params, "ingest-token-file"),
					params_get(params, "read-token-file"),
					params_get(params, "admin-token-file") },
		.access.tls = { params_get(params, "tls-cert"), params_get(params, "tls-key"),
				params_get(params, "client-ca") },
		.names = g_ptr_array_new(),
	};
	if (!tls->cert != !tls->key)
		return error_set(err, -EINVAL, "--tls-cert and --tls-key go together; give both");
	if (tls->client_ca && !tls->cert)
		return error_set(err, -EINVAL, "--client-ca needs --tls-cert and --tls-key");
	if (parse_integer(rate ? rate : DEFAULT_RATE, 1, 1000000, &o->max_rate, err) < 0)
		return error_wrap(err, -EINVAL, "--max-rate");
	o->danger = params_get(params, "insecure") ? NULL : danger_of(&o->access);
	return read_names(params, o, err);
}

int http_options_open(struct http_options *o, int listen_fd, const char *dir, struct access **out,
		      struct error *err)
{
	const char **files = o->access.token_files;
	bool is_local = listen_is_loopback(listen_fd);

	if (!files[ROLE_ADMIN] && !o->follows) {
		files[ROLE_ADMIN] = o->own_admin_file =
			g_build_filename(dir, DATA_ADMIN_TOKEN, NULL);
		if (token_ensure(o->own_admin_file, err) < 0)
			return -EIO;
	}
	/* Beyond loopback it has names that only its operator knows. */
	o->access.any_name = !is_local && !o->has_allow_host;

	int rc = access_open(&o->access, out, err);

	if (rc == 0 && !is_local && danger_of(&o->access))
		log_warn(
			"--insecure: TLS or tokens are missing, and this address is beyond loopback");
	else if (rc == 0 && !files[ROLE_INGEST] != !files[ROLE_READ])
		log_warn("%s needs no token, as there is no --%s-token-file",
			 files[ROLE_READ] ? "sending" : "reading",
			 role_name(files[ROLE_READ] ? ROLE_INGEST : ROLE_READ));
	return rc;
}

void http_options_clear(struct http_options *o)
{
	if (o->names)
		g_ptr_array_unref(o->names);
	g_free(o->own_admin_file);
}
