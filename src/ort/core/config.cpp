#include "ort/core/config.h"

#include "base/check.h"
#include "base/memory/limit.h"

namespace lissom::ort {
namespace {

constexpr std::string_view own_prefix = "lissom.";

}  // namespace

void apply_session_config(const NamedTexts& entries, Options& options) {
  for (const auto& [key, value] : entries) {
    if (key == "session.model_external_initializers_file_folder_path") {
      options.external_data_folder = value;
    } else if (key == "session.set_denormal_as_zero") {
      options.flush_subnormals = value == "1";
    } else if (key == "session.save_model_format") {
      check(options.optimized_model_path.empty() || lower_case(value) != "ort",
            "{} is '{}', but Lissom saves models only as ONNX", key, value);
    } else if (key == "session.gqa_value_layout") {
      check(value == "BNSH", "{} is '{}', but Lissom's caches have only the layout BNSH", key, value);
    } else if (key == "mlas.qnbit.force_fp32") {
      check(value != "1", "Lissom cannot heed {}: set accuracy_level=1 on the MatMulNBits nodes instead",
            key);
    } else if (key == "lissom.memory_limit") {
      const size_t limit = parse_byte_count(value, key);
      if (options.memory_limit == 0) options.memory_limit = limit;
    } else if (key == "lissom.copy_files") {
      options.copy_files = parse_flag(value, key);
    } else if (key == "lissom.may_skip_providers" || key == "lissom.keep_small_parts") {
      parse_flag(value, key);  // these take effect where providers are chosen
    } else {
      check(!lower_case(key).starts_with(own_prefix),
            "there is no configuration entry '{}': Lissom's own are lissom.copy_files, "
            "lissom.keep_small_parts, lissom.may_skip_providers and lissom.memory_limit",
            key);
    }
  }
}

bool asks_for_shrinkage(const NamedTexts& run_entries) {
  bool shrinks = false;
  for (const auto& [key, value] : run_entries) {
    check(!key.starts_with(own_prefix), "a run has no configuration entry '{}'", key);
    if (key == "memory.enable_memory_arena_shrinkage") shrinks = !value.empty();
  }
  return shrinks;
}

bool parse_flag(std::string_view text, std::string_view setting) {
  check(text == "0" || text == "1", "{} must be 0 or 1, not '{}'", setting, text);
  return text == "1";
}

}  // namespace lissom::ort
