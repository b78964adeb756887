/* One host's connection to the collector, which stays open. */
#pragma once

#include <curl/curl.h>
#include <glib.h>
#include <stdbool.h>

#include "batch/postmark.h"

struct receipt {
	long status; /* 0: no answer */
	int64_t retry_after_s;
	bool duplicate;
	char text[512]; /* the start of the answer, or why there is none */
};

CURL *upload_open(const char *collector_url);
struct receipt upload(CURL *curl, GBytes *batch, const struct postmark *postmark);
