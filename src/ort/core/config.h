// Acts on configuration entries, as the table in config_entries.def says.
#pragma once

#include <string_view>

#include "ort/core/session_options.h"

namespace lissom::ort {

/// Stores an entry, in place of an earlier one with its key.
void add_entry(OrtKeyValuePairs& entries, const char* key, const char* value);

/// If the key is another spelling of an option, sets that option and returns true.
bool set_option_by_key(OrtSessionOptions& options, std::string_view key, std::string_view value);

/// A copy in which the honoured entries have taken effect. Throws if an entry under "lissom." is unknown or
/// has a bad value.
OrtSessionOptions with_entries_applied(const OrtSessionOptions& options);

/// Throws if an entry asks for what Lissom does not do. `has_providers` tells whether any is offered nodes.
void refuse_entries(const OrtSessionOptions& options, bool has_providers);

struct RunConfig {
  bool shrinks_memory = false;
};

/// Throws for any entry under "lissom.", since runs have none.
RunConfig read_run_config(const NamedTexts& entries);

/// Whether "1" or "0" is given. Throws, naming the setting, for anything else.
bool parse_flag(std::string_view text, std::string_view setting);

}  // namespace lissom::ort
