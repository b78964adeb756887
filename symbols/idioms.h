/* The few pieces of code without unwind rules whose frame can be told from their bytes. */
#pragma once

#include "symbols/step.h"

#define IDIOM_REACH 12

/* code has IDIOM_REACH bytes before the address, and as many from it on. */
struct step idiom_step(const struct machine *machine, const uint8_t code[2 * IDIOM_REACH]);
