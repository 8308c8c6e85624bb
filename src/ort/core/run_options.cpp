#include "ort/core/run_options.h"

#include <utility>

void OrtRunOptions::add_adapter(const OrtLoraAdapter& adapter) {
  auto all = std::make_shared<lissom::NamedTensors>(adapter.tensors);
  if (adapter_tensors) all->insert(all->begin(), adapter_tensors->begin(), adapter_tensors->end());
  adapter_tensors = std::move(all);
}
