#include "collector/http/tls.h"

#include <gnutls/x509.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/infile.h"
#include "base/log.h"

#define MAX_FILE_BYTES (1 << 20)
#define MAX_HANDSHAKE_BYTES (16 << 10)
#define MAX_CHAIN 8
#define MAX_NAME_BYTES 256
/* A verdict is kept this long at most, as the authority's own certificate may expire too. */
#define RECHECK_S 60

/* What the files held at one time. Connections that began then keep it alive. */
typedef struct tls_keys {
	atomic_uint refs;
	unsigned int generation;
	gnutls_certificate_credentials_t credentials;
	gnutls_x509_crt_t own;
} TlsKeys;

struct tls {
	struct tls_files files;
	pthread_mutex_t lock;
	struct tls_keys *keys;
};

static void keys_unref(struct tls_keys *k)
{
	if (!k || --k->refs > 0)
		return;
	gnutls_x509_crt_deinit(k->own);
	gnutls_certificate_free_credentials(k->credentials);
	g_free(k);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TlsKeys, keys_unref)

static struct tls_keys *current_keys(struct tls *t)
{
	pthread_mutex_lock(&t->lock);

	struct tls_keys *k = t->keys;

	k->refs++;
	pthread_mutex_unlock(&t->lock);
	return k;
}

static void pem_clear(gnutls_datum_t *pem)
{
	if (pem->data)
		explicit_bzero(pem->data, pem->size);
	g_free(pem->data);
}
#define AUTO_PEM __attribute__((cleanup(pem_clear)))

static int read_pem(const char *flag, const char *path, gnutls_datum_t *out, struct error *err)
{
	char *text;
	size_t len;

	if (infile_read(path, MAX_FILE_BYTES, &text, &len, err) < 0)
		return error_wrap(err, -EIO, "%s", flag);
	*out = (gnutls_datum_t){ (unsigned char *)text, (unsigned int)len };
	return 0;
}

static int load_own(const struct tls_files *f, struct tls_keys *k, struct error *err)
{
	AUTO_PEM gnutls_datum_t cert = { 0 }, key = { 0 };
	gnutls_datum_t first;

	if (read_pem("--tls-cert", f->cert, &cert, err) < 0 ||
	    read_pem("--tls-key", f->key, &key, err) < 0)
		return -EIO;

	int code = gnutls_certificate_set_x509_key_mem(k->credentials, &cert, &key,
						       GNUTLS_X509_FMT_PEM);
	if (code >= 0)
		code = gnutls_certificate_get_crt_raw(k->credentials, 0, 0, &first);
	if (code >= 0)
		code = gnutls_x509_crt_import(k->own, &first, GNUTLS_X509_FMT_DER);
	if (code < 0)
		return error_set(err, -EIO,
				 "cannot use %s with the key %s: %s Give a certificate and its own "
				 "key, in PEM, with no passphrase",
				 f->cert, f->key, gnutls_strerror(code));
	return 0;
}

static int load_authorities(const char *path, struct tls_keys *k, struct error *err)
{
	AUTO_PEM gnutls_datum_t pem = { 0 };

	if (read_pem("--client-ca", path, &pem, err) < 0)
		return -EIO;
	if (gnutls_certificate_set_x509_trust_mem(k->credentials, &pem, GNUTLS_X509_FMT_PEM) <= 0)
		return error_set(err, -EIO, "--client-ca: %s holds no certificate in PEM", path);
	return 0;
}

static int load_keys(const struct tls_files *f, struct tls_keys **out, struct error *err)
{
	g_autoptr(TlsKeys) k = g_new0(struct tls_keys, 1);

	k->refs = k->generation = 1;
	if (gnutls_certificate_allocate_credentials(&k->credentials) < 0 ||
	    gnutls_x509_crt_init(&k->own) < 0)
		g_error("out of memory");
	if (load_own(f, k, err) < 0 || (f->client_ca && load_authorities(f->client_ca, k, err) < 0))
		return -EIO;
	*out = g_steal_pointer(&k);
	return 0;
}

static int check_dates(const char *path, gnutls_x509_crt_t cert, struct error *err)
{
	time_t now = time(NULL);

	if (now > gnutls_x509_crt_get_expiration_time(cert))
		return error_set(err, -EIO, "the certificate %s has expired; renew it", path);
	if (now < gnutls_x509_crt_get_activation_time(cert))
		return error_set(err, -EIO, "the certificate %s is not valid yet; check the clock",
				 path);
	return 0;
}

int tls_open(const struct tls_files *files, struct tls **out, struct error *err)
{
	struct tls_keys *keys;

	if (load_keys(files, &keys, err) < 0)
		return -EIO;
	/* It may be this host's clock that is wrong, and there is no better one to keep. */
	if (check_dates(files->cert, keys->own, err) < 0)
		log_warn("%s", err->text);

	struct tls *t = g_new(struct tls, 1);
	*t = (struct tls){ .files = *files, .keys = keys };
	pthread_mutex_init(&t->lock, NULL);
	*out = t;
	return 0;
}

int tls_reload(struct tls *t, struct error *err)
{
	g_autoptr(TlsKeys) fresh = NULL;

	if (load_keys(&t->files, &fresh, err) < 0 ||
	    check_dates(t->files.cert, fresh->own, err) < 0)
		return -EIO;
	pthread_mutex_lock(&t->lock);

	struct tls_keys *old = t->keys;

	fresh->generation = old->generation + 1;
	t->keys = g_steal_pointer(&fresh);
	pthread_mutex_unlock(&t->lock);
	keys_unref(old);
	return 0;
}

void tls_free(struct tls *t)
{
	if (!t)
		return;
	keys_unref(t->keys);
	pthread_mutex_destroy(&t->lock);
	g_free(t);
}

bool tls_is_own_name(struct tls *t, const char *name)
{
	g_autoptr(TlsKeys) k = current_keys(t);

	return gnutls_x509_crt_check_hostname(k->own, name);
}

void tls_peer_init(struct tls *t, gnutls_session_t session, struct tls_peer *p)
{
	*p = (struct tls_peer){ session, current_keys(t) };
	gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, p->keys->credentials);
	gnutls_handshake_set_max_packet_length(session, MAX_HANDSHAKE_BYTES);
	/* Only asked for: readers need none, and an answer can say more than an alert. */
	if (t->files.client_ca)
		gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
}

/* Its DNS names or, if it has none, its common name. */
static char **names_in(gnutls_x509_crt_t cert)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();
	char name[MAX_NAME_BYTES];
	size_t len;
	bool has_dns = false;

	for (unsigned int i = 0, type = 0;; i++) {
		len = sizeof(name);

		int code = gnutls_x509_crt_get_subject_alt_name2(cert, i, name, &len, &type, NULL);

		if (code < 0 && code != GNUTLS_E_SHORT_MEMORY_BUFFER)
			break;
		has_dns |= type == GNUTLS_SAN_DNSNAME;
		if (code == GNUTLS_SAN_DNSNAME && strlen(name) == len)
			g_strv_builder_add(names, name);
	}
	len = sizeof(name);
	if (!has_dns &&
	    gnutls_x509_crt_get_dn_by_oid(cert, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &len) ==
		    0 &&
	    strlen(name) == len)
		g_strv_builder_add(names, name);
	return g_strv_builder_end(names);
}

static const char *fault_of(unsigned int status)
{
	if (status & (GNUTLS_CERT_SIGNER_NOT_FOUND | GNUTLS_CERT_SIGNATURE_FAILURE))
		return "is not signed by an authority in the collector's --client-ca";
	if (status & GNUTLS_CERT_EXPIRED)
		return "has expired, or its authority's has; renew it";
	if (status & GNUTLS_CERT_NOT_ACTIVATED)
		return "is not valid yet; check the clocks";
	if (status & GNUTLS_CERT_PURPOSE_MISMATCH)
		return "is not meant for clients; issue it with the extended key usage clientAuth";
	return "has a weak signature, or a signer that may not issue it";
}

static int check_chain(const struct tls_keys *k, gnutls_x509_crt_t *chain, unsigned int n,
		       struct tls_peer *p, struct error *err)
{
	gnutls_typed_vdata_st purpose = { GNUTLS_DT_KEY_PURPOSE_OID,
					  (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT };
	gnutls_x509_trust_list_t trusted;
	unsigned int status = GNUTLS_CERT_INVALID;
	time_t until = time(NULL) + RECHECK_S;

	gnutls_certificate_get_trust_list(k->credentials, &trusted);
	for (unsigned int i = 0; i < n; i++)
		until = MIN(until, gnutls_x509_crt_get_expiration_time(chain[i]));

	g_auto(GStrv) hosts = names_in(chain[0]);
	int code = gnutls_x509_trust_list_verify_crt2(trusted, chain, n, &purpose, 1, 0, &status,
						      NULL);

	if (code < 0 || status)
		return error_set(err, -EACCES, "the client certificate of '%s' %s",
				 *hosts ? *hosts : "", fault_of(status));
	p->hosts = g_steal_pointer(&hosts);
	p->checked_generation = k->generation;
	p->checked_until = until;
	return 0;
}

int tls_peer_check(struct tls *t, struct tls_peer *p, struct error *err)
{
	g_autoptr(TlsKeys) k = current_keys(t);
	unsigned int n = 0, imported = 0;
	const gnutls_datum_t *shown = gnutls_certificate_get_peers(p->session, &n);
	gnutls_x509_crt_t chain[MAX_CHAIN] = { 0 };

	if (!shown || n == 0 ||
	    (p->hosts && p->checked_generation == k->generation && time(NULL) < p->checked_until))
		return 0;
	g_strfreev(g_steal_pointer(&p->hosts));
	while (imported < MIN(n, MAX_CHAIN) && gnutls_x509_crt_init(&chain[imported]) == 0 &&
	       gnutls_x509_crt_import(chain[imported], &shown[imported], GNUTLS_X509_FMT_DER) == 0)
		imported++;

	int rc = imported == n ? check_chain(k, chain, n, p, err)
			       : error_set(err, -EACCES,
					   "the client certificate is damaged, or its chain is "
					   "longer than the limit of %d",
					   MAX_CHAIN);

	for (size_t i = 0; i < MAX_CHAIN; i++)
		gnutls_x509_crt_deinit(chain[i]);
	return rc;
}

void tls_peer_clear(struct tls_peer *p)
{
	keys_unref(p->keys);
	g_strfreev(p->hosts);
}
