#include "ort/core/session_options.h"

#include <utility>

#include "base/check.h"

using namespace lissom;

OrtSessionOptions::OrtSessionOptions() = default;
OrtSessionOptions::OrtSessionOptions(const OrtSessionOptions&) = default;
OrtSessionOptions::~OrtSessionOptions() = default;

void OrtSessionOptions::set_optimization_level(int level) {
  check((level >= ORT_DISABLE_ALL && level <= ORT_ENABLE_LAYOUT) || level == ORT_ENABLE_ALL,
        "an optimisation level is 0, 1, 2, 3 or 99, not {}", level);
  engine.rewrite = level != ORT_DISABLE_ALL;
}

void OrtSessionOptions::add_initializer(const std::string& name, Tensor tensor) {
  for (const auto& earlier : engine.initializers)
    check(earlier.first != name, "the initializer '{}' is given twice", name);
  engine.initializers.emplace_back(name, std::move(tensor));
  engine.optional_initializers.push_back(name);
}

void OrtSessionOptions::add_external_initializer(const std::string& name, const Tensor& tensor) {
  add_initializer(name, tensor.clone());
  engine.optional_initializers.pop_back();
}

void OrtSessionOptions::add_external_file(const std::string& name, std::span<const std::byte> contents) {
  for (const auto& earlier : engine.external_files)
    check(earlier.first != name, "the file '{}' is given twice", name);
  engine.external_files.emplace_back(name, contents);
}

std::string lissom::ort::trace_prefix(std::string given) {
  if (given.empty()) given = "onnxruntime_profile_";
  return given;
}
