#include "ort/core/config.h"

#include <cstdlib>
#include <string>

#include "base/check.h"
#include "base/memory/limit.h"

namespace lissom::ort {
namespace {

/// Not inlined, since each row of the table calls it.
[[gnu::noinline]] bool is_key(std::string_view key, const char* name) { return key == name; }

bool is_own(std::string_view key) { return lower_case(key).starts_with("lissom."); }

std::string own_keys() {
  std::string keys;
#define HONOURED(key, effect) \
  if constexpr (std::string_view(key).starts_with("lissom.")) append_item(keys, key);
#include "ort/core/config_entries.def"
  return keys;
}

void set_if_zero(size_t& setting, size_t value) {
  if (setting == 0) setting = value;
}

/// The position of the text among the words, in either case of letters.
int parse_choice(std::string_view text, std::string_view setting, std::string_view words) {
  const std::string wanted = lower_case(text);
  int position = 0;
  for (size_t start = 0; start < words.size(); ++position) {
    const std::string_view word = words.substr(start, words.find(' ', start) - start);
    if (word == wanted) return position;
    start += word.size() + 1;
  }
  fail(ErrorCode::invalid_argument, "{} must be one of '{}', not '{}'", setting, words, text);
}

bool parse_truth(std::string_view text, std::string_view setting) {
  return parse_choice(text, setting, "0 1 false true") % 2 == 1;
}

ExecutionMode parse_execution_mode(std::string_view text, std::string_view setting) {
  return static_cast<ExecutionMode>(
      parse_choice(text, setting, "sequential parallel ort_sequential ort_parallel") % 2);
}

int parse_level(std::string_view text, std::string_view setting) {
  const int level =
      parse_choice(text, setting, "disable_all enable_basic enable_extended enable_layout enable_all");
  return level > ORT_ENABLE_LAYOUT ? ORT_ENABLE_ALL : level;
}

ModelFormat parse_model_format(std::string_view text) {
  return text.empty()                ? ModelFormat::by_name
         : lower_case(text) == "ort" ? ModelFormat::ort
                                     : ModelFormat::onnx;
}

int parse_integer(std::string_view text, std::string_view setting) {
  const std::string terminated(text);
  char* end = nullptr;
  const long long number = std::strtoll(terminated.c_str(), &end, 10);
  check(!text.empty() && !*end && number == static_cast<int>(number), "{} must be an integer, not '{}'",
        setting, text);
  return static_cast<int>(number);
}

/// Returns false for a key that is not honoured.
bool honour(OrtSessionOptions& options, std::string_view key, std::string_view value) {
#define HONOURED(name, effect) \
  if (is_key(key, name)) return (effect), true;
#include "ort/core/config_entries.def"
  return false;
}

/// The reason to refuse the entry, or null.
const char* objection(bool has_providers, std::string_view key, std::string_view value) {
#define REFUSED(name, condition, reason) \
  if (is_key(key, name) && (condition)) return reason;
#include "ort/core/config_entries.def"
  return nullptr;
}

}  // namespace

void add_entry(OrtKeyValuePairs& entries, const char* key, const char* value) {
  check(*key, "a configuration key cannot be empty");
  entries.set(key, value);
}

bool set_option_by_key(OrtSessionOptions& options, std::string_view key, std::string_view value) {
#define HONOURED_IN_C(name, effect) \
  if (is_key(key, name)) return (effect), true;
#include "ort/core/config_entries.def"
  return false;
}

OrtSessionOptions with_entries_applied(const OrtSessionOptions& options) {
  OrtSessionOptions applied = options;
  for (const auto& [key, value] : options.config) {
    if (honour(applied, key, value) || !is_own(key)) continue;
    fail(ErrorCode::invalid_argument, "there is no configuration entry '{}': Lissom's own are {}", key,
         own_keys());
  }
  return applied;
}

void refuse_entries(const OrtSessionOptions& options, bool has_providers) {
  for (const auto& [key, value] : options.config) {
    if (const char* reason = objection(has_providers, key, value))
      fail(ErrorCode::invalid_argument, "Lissom cannot honour {}={}, since {}", key, value, reason);
  }
}

RunConfig read_run_config(const NamedTexts& entries) {
  RunConfig config;
  for (const auto& [key, value] : entries) {
    check(!is_own(key), "a run has no configuration entry '{}'", key);
#define RUN_HONOURED(name, effect) \
  if (is_key(key, name)) (effect);
#include "ort/core/config_entries.def"
  }
  return config;
}

bool parse_flag(std::string_view text, std::string_view setting) {
  check(text == "0" || text == "1", "{} must be 0 or 1, not '{}'", setting, text);
  return text == "1";
}

}  // namespace lissom::ort
