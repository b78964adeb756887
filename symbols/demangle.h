#pragma once

/*
 * A new string: a C++ or Rust name as its source spells it, with any @plt, and any other as it is.
 * It is cut at FUNCTION_MAX_NAME bytes.
 */
char *demangle(const char *name);
