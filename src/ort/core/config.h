// The configuration entries of sessions and runs that the engine heeds, read once for C and for Python.
#pragma once

#include "lissom/options.h"

namespace lissom::ort {

/// Throws if an entry under "lissom." is unknown or has a bad value, or if one asks for the impossible.
void apply_session_config(const NamedTexts& entries, Options& options);

/// Whether the session is to be trimmed after the run. Throws as the other does.
bool asks_for_shrinkage(const NamedTexts& run_entries);

/// Whether "1" or "0" is given. Throws, naming the setting, for anything else.
bool parse_flag(std::string_view text, std::string_view setting);

}  // namespace lissom::ort
