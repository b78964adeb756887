/* What a daemon tells systemd. Without a service manager, these do nothing. */
#pragma once

#include <stdint.h>

/* status is the line that `systemctl status` shows. */
void service_ready(const char *status);
/* service_ready() must follow, whether the reload works or not. */
void service_reloading(void);
void service_stopping(void);

/* How often to call service_alive(); 0 if there is no watchdog. */
uint64_t service_heartbeat_ms(void);
void service_alive(void);
