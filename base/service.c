#include "base/service.h"

#include <glib.h>
#include <systemd/sd-daemon.h>

#include "base/text.h"

#define BEATS_TO_A_TIMEOUT 4

void service_ready(const char *status)
{
	g_autofree char *line = text_printable(status);

	sd_notifyf(0, "READY=1\nSTATUS=%s", line);
}

void service_reloading(void)
{
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
}

void service_stopping(void)
{
	sd_notify(0, "STOPPING=1");
}

uint64_t service_heartbeat_ms(void)
{
	uint64_t timeout_us;

	return sd_watchdog_enabled(0, &timeout_us) > 0
		       ? MAX(timeout_us / 1000 / BEATS_TO_A_TIMEOUT, 1)
		       : 0;
}

void service_alive(void)
{
	sd_notify(0, "WATCHDOG=1");
}
