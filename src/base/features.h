// Code that a slim build may leave out, though code that it keeps calls it.
//
// The caller writes `linked<function>()(arguments)`, and src/slim/features.def lists the function. Only
// src/slim/links.cpp then refers to it, so the linker drops it with all that it alone uses, and nothing
// else need be compiled again.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace lissom {

template <auto function>
struct Link {
  const char* feature;
  decltype(function) address;  // null if the feature is left out
};

/// Each entry of features.def defines a specialisation.
template <auto function>
Link<function> link_to();

/// The command that makes this slim build again, to which a model can be appended. Null in a full build.
const char* slim_command();

/// A path as one argument of a POSIX shell.
std::string shell_word(std::string_view path);

/// The end of a message about something that a slim build lacks. The path is empty if it is not known.
std::string slim_advice(std::string_view model_path);

[[noreturn]] void fail_without(std::string_view feature);

/// Tells a Recording that a feature is used, or that Lissom makes a node of an operator.
void note_use(std::string_view name);

/// The function, or null: for work that a build can do without.
template <auto function>
auto if_linked() {
  return link_to<function>().address;
}

/// The function. Throws, with the command that adds it, if the build lacks it.
template <auto function>
auto linked() {
  const Link<function> link = link_to<function>();
  if (!link.address) fail_without(link.feature);
  note_use(link.feature);
  return link.address;
}

using Names = std::set<std::string, std::less<>>;

/// While it lives, adds to a set the uses that any thread notes.
class Recording {
 public:
  explicit Recording(Names& uses);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

 private:
  Names& uses_;
};

}  // namespace lissom
