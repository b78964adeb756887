#include "bench/fleet/upload.h"

#include <string.h>

#define TIMEOUT_S 30L

static size_t keep_answer(char *data, size_t size, size_t n, void *receipt)
{
	struct receipt *r = receipt;
	size_t used = strlen(r->text);

	memcpy(r->text + used, data, MIN(n, sizeof(r->text) - 1 - used));
	return n;
}

CURL *upload_open(const char *collector_url)
{
	g_autofree char *url = g_strconcat(collector_url, "/v1/batches", NULL);
	CURL *curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
	return curl;
}

struct receipt upload(CURL *curl, GBytes *batch, const struct postmark *postmark)
{
	g_autofree char *value = postmark_format(postmark);
	g_autofree char *header = g_strconcat(POSTMARK_HEADER ": ", value, NULL);
	struct curl_slist *headers = curl_slist_append(NULL, header);
	struct receipt r = { 0 };
	curl_off_t retry_after = 0;

	headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
	headers = curl_slist_append(headers, "Expect:");
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, g_bytes_get_data(batch, NULL));
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(batch));
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &r);

	CURLcode code = curl_easy_perform(curl);

	curl_slist_free_all(headers);
	if (code != CURLE_OK) {
		g_strlcpy(r.text, curl_easy_strerror(code), sizeof(r.text));
		return r;
	}
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &r.status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
	r.retry_after_s = retry_after;
	r.duplicate = r.status == 200 && strstr(r.text, "true");
	return r;
}
