#include "ort/host/kernel_registry.h"

#include <algorithm>
#include <array>

#include "ops/core/schema.h"
#include "ort/c_api/types.h"
#include "partition/provider_operators.h"

using namespace lissom;
using namespace lissom::ort;

struct OrtKernelDefBuilder : OrtKernelDef {};

/// Only its address counts.
struct OrtDataType {
  char unused;
};

namespace {

constexpr std::array<OrtDataType, element_type_count> tensor_types = {};

std::string qualified(const std::string& domain, const std::string& type) {
  return domain.empty() ? type : format_text("{}::{}", domain, type);
}

OrtMemType memory_type(const std::map<size_t, OrtMemType>& types, size_t index) {
  const auto found = types.find(index);
  return found == types.end() ? OrtMemTypeDefault : found->second;
}

void add_aliases(OrtKernelDef& kernel, std::span<const int> inputs, std::span<const int> outputs,
                 bool is_mutable) {
  for (size_t i = 0; i < inputs.size(); ++i)
    kernel.aliases.push_back({static_cast<size_t>(inputs[i]), static_cast<size_t>(outputs[i]), is_mutable});
}

/// An open range names one version: its author could not know what later ones would mean.
bool serves_version(const OrtKernelDef& kernel, const Node& node) {
  const int since = node.schema->since;
  if (lacks_schema(node)) return kernel.first_version <= since && since <= kernel.last_version;
  return kernel.first_version == since ||
         (kernel.first_version < since && since <= kernel.last_version && kernel.last_version != INT32_MAX);
}

/// The first of the node's types that the kernel does not take.
std::optional<ElementType> refused_type(const OrtKernelDef& kernel, const Node& node) {
  const Schema& schema = *node.schema;
  const size_t input_count = node.inputs.size() - node.capture_count;
  bool is_judged = kernel.constraints.empty();
  const Edge* first = nullptr;
  for (size_t i = 0; i < input_count + node.outputs.size(); ++i) {
    const Edge* edge = i < input_count ? node.inputs[i] : node.outputs[i - input_count];
    if (!edge) continue;
    if (!first) first = edge;
    const Parameter& parameter = i < input_count ? schema.input(i) : schema.output(i - input_count);
    for (const OrtKernelDef::Constraint& constraint : kernel.constraints) {
      if (constraint.name != schema.constraints[parameter.constraint].name &&
          constraint.name != parameter.name)
        continue;
      if (std::ranges::count(constraint.types, edge->inferred.type) == 0) return edge->inferred.type;
      is_judged = true;
    }
  }
  // Where the two sides name their constraints differently, the main type must at least be in one.
  const auto admits_first = [&](const auto& constraint) {
    return std::ranges::count(constraint.types, first->inferred.type) > 0;
  };
  if (is_judged || std::ranges::any_of(kernel.constraints, admits_first)) return std::nullopt;
  return first->inferred.type;
}

}  // namespace

bool OrtKernelDef::reads_on_host(size_t input) const {
  return memory_type(input_memory, input) != OrtMemTypeDefault;
}

bool OrtKernelDef::writes_on_host(size_t output) const {
  return memory_type(output_memory, output) != OrtMemTypeDefault;
}

const OrtKernelRegistry::Entry* OrtKernelRegistry::find(const Node& node, std::string& reason) const {
  auto [candidate, end] = entries.equal_range(qualified(node.domain, node.type));
  reason = candidate == end
               ? "it has no kernel for the operator"
               : format_text("it has no kernel for version {} of the operator", node.schema->since);
  for (; candidate != end; ++candidate) {
    if (!serves_version(candidate->second.definition, node)) continue;
    const std::optional<ElementType> refused = refused_type(candidate->second.definition, node);
    if (!refused) return &candidate->second;
    reason = *refused == ElementType::undefined ? "a type is not known before the run"
                                                : format_text("its kernel does not take {}", *refused);
  }
  return nullptr;
}

namespace lissom::ort {

void CreateKernelRegistry(OrtKernelRegistry** out) { *out = new OrtKernelRegistry; }
void ReleaseKernelRegistry(OrtKernelRegistry* registry) { delete registry; }

void KernelRegistry_AddKernel(OrtKernelRegistry* registry, const OrtKernelDef* definition,
                              OrtKernelCreateFunc create, void* state) {
  registry->entries.emplace(qualified(definition->domain, definition->type),
                            OrtKernelRegistry::Entry{*definition, create, state});
}

void GetTensorDataType(ONNXTensorElementDataType type, const OrtDataType** out) {
  *out = &tensor_types[static_cast<size_t>(element_type(type))];
}

void CreateKernelDefBuilder(OrtKernelDefBuilder** out) { *out = new OrtKernelDefBuilder; }
void ReleaseKernelDefBuilder(OrtKernelDefBuilder* builder) { delete builder; }
void KernelDefBuilder_SetOperatorType(OrtKernelDefBuilder* builder, const char* type) {
  builder->type = type;
}
void KernelDefBuilder_SetExecutionProvider(OrtKernelDefBuilder* builder, const char* name) {
  builder->provider = name;
}

void KernelDefBuilder_SetDomain(OrtKernelDefBuilder* builder, const char* domain) {
  builder->domain = std::string_view(domain) == "ai.onnx" ? "" : domain;
}

void KernelDefBuilder_SetSinceVersion(OrtKernelDefBuilder* builder, int first, int last) {
  builder->first_version = first;
  builder->last_version = last;
}

void KernelDefBuilder_SetInputMemType(OrtKernelDefBuilder* builder, size_t index, OrtMemType type) {
  builder->input_memory[index] = type;
}

void KernelDefBuilder_SetOutputMemType(OrtKernelDefBuilder* builder, size_t index, OrtMemType type) {
  builder->output_memory[index] = type;
}

void KernelDefBuilder_AddTypeConstraint(OrtKernelDefBuilder* builder, const char* name,
                                        const OrtDataType* const* types, size_t count) {
  std::erase_if(builder->constraints, [&](const auto& earlier) { return earlier.name == name; });
  std::vector<ElementType>& admitted =
      builder->constraints.emplace_back(OrtKernelDef::Constraint{name}).types;
  for (const OrtDataType* type : pointers(types, count, "types"))
    admitted.push_back(static_cast<ElementType>(type - tensor_types.data()));
}

void KernelDefBuilder_AddInputOutputAliases(OrtKernelDefBuilder* builder, const int* inputs,
                                            const int* outputs, size_t count) {
  add_aliases(*builder, array(inputs, count, "inputs"), array(outputs, count, "outputs"), false);
}

void KernelDefBuilder_AddInputOutputMutableAliases(OrtKernelDefBuilder* builder, const int* inputs,
                                                   const int* outputs, size_t count) {
  add_aliases(*builder, array(inputs, count, "inputs"), array(outputs, count, "outputs"), true);
}

void KernelDefBuilder_Build(OrtKernelDefBuilder* builder, OrtKernelDef** out) {
  *out = new OrtKernelDef(*builder);
}
void ReleaseKernelDef(OrtKernelDef* definition) { delete definition; }
const char* KernelDef_GetOperatorType(const OrtKernelDef* definition) { return definition->type.c_str(); }
const char* KernelDef_GetDomain(const OrtKernelDef* definition) { return definition->domain.c_str(); }
const char* KernelDef_GetExecutionProvider(const OrtKernelDef* definition) {
  return definition->provider.c_str();
}

void KernelDef_GetSinceVersion(const OrtKernelDef* definition, int* first, int* last) {
  *first = definition->first_version;
  *last = definition->last_version;
}

void KernelDef_GetInputMemType(const OrtKernelDef* definition, size_t index, OrtMemType* out) {
  *out = memory_type(definition->input_memory, index);
}

void KernelDef_GetOutputMemType(const OrtKernelDef* definition, size_t index, OrtMemType* out) {
  *out = memory_type(definition->output_memory, index);
}

}  // namespace lissom::ort
