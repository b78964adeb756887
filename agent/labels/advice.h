/* Warnings about rules that are valid, but may not match what their author meant. */
#pragma once

#include "settings/settings.h"

void advise_on_rules(const struct settings *s);
