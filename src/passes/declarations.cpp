#include "passes/declarations.h"

#include "base/check.h"

namespace lissom {

void declare_inputs(Graph& graph, const Options& options) {
  if (graph.declared_inputs.size() != graph.inputs.size() ||
      graph.declared_outputs.size() != graph.outputs.size())
    fail(ErrorCode::invalid_graph, "the model does not declare each of its inputs and outputs once");
  for (size_t i = 0; i < graph.declared_inputs.size(); ++i) {
    ValueType& type = graph.declared_inputs[i].type;
    Inferred& inferred = graph.inputs[i]->inferred;
    if (type.kind != ValueKind::tensor) continue;
    inferred = {.kind = ValueKind::tensor, .type = type.element};
    if (!type.shape) continue;
    inferred.dims.emplace();
    for (Dimension& dimension : *type.shape) {
      for (const auto& [name, size] : options.dimensions) {
        check(size >= 0, "the dimension '{}' cannot be fixed at {}", name, size);
        if (dimension.size < 0 && dimension.name == name) dimension = {.size = size};
      }
      // Equal names prove nothing: models run with a mask and ids that declare one batch and have two.
      inferred.dims->push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::unknown());
    }
  }
}

void complete_outputs(Graph& graph) {
  for (size_t i = 0; i < graph.declared_outputs.size(); ++i) {
    ValueType& type = graph.declared_outputs[i].type;
    const Inferred& inferred = graph.outputs[i]->inferred;
    if (inferred.kind != ValueKind::tensor ||
        (type.kind != ValueKind::tensor && type.kind != ValueKind::none))
      continue;
    type.kind = ValueKind::tensor;
    if (inferred.type != ElementType::undefined) type.element = inferred.type;
    if (!inferred.dims) continue;
    if (!type.shape || type.shape->size() != inferred.dims->size()) type.shape.emplace(inferred.dims->size());
    for (size_t axis = 0; axis < inferred.dims->size(); ++axis) {
      if ((*inferred.dims)[axis].known()) (*type.shape)[axis] = {.size = (*inferred.dims)[axis].value()};
    }
  }
}

}  // namespace lissom
