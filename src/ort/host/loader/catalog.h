// The providers that programs ask for by name, and how to get each.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lissom::ort {

struct KnownProvider {
  const char* name;
  /// Short names, in lower case, which spaces separate. The first names its memory in Python, too.
  const char* aliases;
  /// What to do if it is not installed.
  const char* remedy;
  /// The Python module that holds the plug-in, and the library's names without their system's affixes.
  const char* module = "";
  const char* libraries = "";
  /// What it needs of the machine.
  const char* needs = "";
  /// An option that it gets on the CPU, unless the user gives that or its rival.
  struct {
    const char *key, *value, *rival;
  } on_cpu = {};
  bool prefers_npu = false;
};

std::span<const KnownProvider> known_providers();

/// By its name or a short one, in either case of letters. Null if it is not well known.
const KnownProvider* find_known_provider(std::string_view name);

/// What installs a shared library that a plug-in needs.
const char* remedy_for_missing(std::string_view library);

}  // namespace lissom::ort
