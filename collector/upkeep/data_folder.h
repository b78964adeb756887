/* What is where in the collector's data folder. */
#pragma once

#include "base/flags.h"

#define DATA_STORE "saccade.db"
#define DATA_SYMBOLS "symbols"
#define DATA_SETTINGS "settings"
#define DATA_ADMIN_TOKEN "admin.token"
/* With ClickHouse. The second is inside the debug files' folder, so that they go together. */
#define DATA_ID "collector.id"
#define DATA_FETCHED DATA_SYMBOLS "/.fetched"

#define DATA_FLAG                                                                                  \
	{                                                                                          \
		"data", 0, "DIR", "the store's folder (~/.local/share/saccade)"                    \
	}

/* A new string. */
static inline char *data_folder(const GArray *flags)
{
	const char *given = params_get(flags, "data");

	return given ? g_strdup(given) : g_build_filename(g_get_user_data_dir(), "saccade", NULL);
}
