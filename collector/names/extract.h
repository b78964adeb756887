/* From a debug file to its index. Damage can crash or stall this; reader.h runs it safely. */
#pragma once

#include <stdio.h>

#include "collector/names/index.h"

/* supplement_fd may be -1. Without use_dwarf, any DWARF is noted as unreadable. */
bool extract_index(int fd, int supplement_fd, bool use_dwarf, FILE *out);
