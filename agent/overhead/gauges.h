/* Readings from /proc. Each is 0 if it cannot be had. */
#pragma once

#include <stdint.h>

/* On the whole host, since it booted. */
uint64_t gauge_faults(void);
uint64_t gauge_forks(void);
uint64_t gauge_switches(void);

/* Of this process. */
uint64_t gauge_resident_bytes(void);
uint64_t gauge_peak_bytes(void);
uint64_t gauge_bpf_map_bytes(int fd);
