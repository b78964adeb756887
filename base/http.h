/* What every client of HTTP asks of libcurl. Whoever includes this links it. */
#pragma once

#include <curl/curl.h>
#include <errno.h>
#include <glib.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)

/* ca_file, unless it is NULL, stands in place of the system's authorities. */
static inline void http_prepare(CURL *curl, const char *ca_file)
{
	g_autofree char *agent =
		g_strconcat(program_invocation_short_name, "/" SACCADE_VERSION, NULL);

	curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	if (ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}

static inline void http_on_body(CURL *curl, curl_write_callback fn, void *ctx)
{
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, fn);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, ctx);
}

/* It is called about once a second, and ends the transfer by returning true. */
static inline void http_on_progress(CURL *curl, curl_xferinfo_callback fn, void *ctx)
{
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, fn);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, ctx);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}
