#include "collector/names/download.h"

#include "base/http.h"
#include "settings/table.h"

#define CONNECT_TIMEOUT_S 10L
/* A server may have to unpack a large package before it sends the first byte. */
#define STALL_TIMEOUT_S 90L
#define STALL_BYTES_PER_S 1024L
#define TIMEOUT_S 1800L

struct download {
	CURL *curl;
	struct shelf *shelf;
	struct draft *draft; /* NULL until the first byte */
	const atomic_bool *stop;
	int rc;
	struct error *err;
};

int download_check_url(const char *url, const char *example, struct error *err)
{
	g_autofree char *wanted = g_strconcat("a server's URL; write it like ", example, NULL);

	return setting_check_url(url, wanted, err);
}

static long status_of(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t on_data(char *data, size_t size, size_t len, void *ctx)
{
	struct download *d = ctx;
	curl_off_t announced = 0;

	if (status_of(d->curl) != 200)
		return 0;
	if (!d->draft) {
		curl_easy_getinfo(d->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
		d->rc = shelf_check_size(d->shelf, (uint64_t)MAX(announced, 0), d->err);
		if (d->rc == 0)
			d->rc = draft_open(d->shelf, &d->draft, d->err);
	}
	if (d->rc == 0)
		d->rc = draft_write(d->draft, data, len, d->err);
	return d->rc == 0 ? len : 0;
}

static int on_progress(void *ctx, curl_off_t total, curl_off_t done, curl_off_t up_total,
		       curl_off_t up_done)
{
	return *((const struct download *)ctx)->stop;
}

/* Redirects are not followed: they could lead to a server that the operator did not name. */
static CURLcode transfer(struct download *d, const char *url)
{
	curl_easy_setopt(d->curl, CURLOPT_URL, url);
	http_prepare(d->curl, NULL);
	curl_easy_setopt(d->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(d->curl, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
	curl_easy_setopt(d->curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	curl_easy_setopt(d->curl, CURLOPT_TIMEOUT, TIMEOUT_S);
	http_on_body(d->curl, on_data, d);
	http_on_progress(d->curl, on_progress, d);
	return curl_easy_perform(d->curl);
}

int download_debug_file(const char *url, const char *id, struct shelf *shelf,
			const atomic_bool *stop, struct error *err)
{
	g_autofree char *where = g_build_path("/", url, "buildid", id, "debuginfo", NULL);
	g_autoptr(CURL) curl = curl_easy_init();
	struct download d = { curl, shelf, NULL, stop, 0, err };

	if (!curl)
		return error_set(err, -ENOMEM, "cannot start libcurl");

	CURLcode code = transfer(&d, where);
	g_autoptr(Draft) draft = d.draft;
	long status = status_of(curl);
	struct shelved shelved;

	if (d.rc < 0)
		return d.rc;
	if (status && status != 200)
		return error_set(err, status == 404 ? -ENOENT : -EIO, "it answered HTTP %ld",
				 status);
	if (code != CURLE_OK)
		return error_set(err, status ? -EIO : -EHOSTDOWN, "%s", curl_easy_strerror(code));
	if (!draft)
		return error_set(err, -EIO, "it sent an empty file");

	int rc = shelf_add(shelf, draft, id, &shelved, err);
	/* A file without functions is the whole answer, and no use asking for again. */
	return rc < 0 && rc != -ENODATA ? error_wrap(err, rc, "its file was not kept") : 0;
}
