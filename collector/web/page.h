/* The dashboard: one page with its script and style, which bundle.ts makes at build time. */
#pragma once

/* Where in its head a report puts the answers that it shows. */
#define WEB_DATA_MARK "<!--data-->"

extern const char web_page[];
/* Its Content-Security-Policy from a collector, and as a file, which may ask nobody. */
extern const char web_site_policy[], web_file_policy[];
