#include "passes/declarations.h"

#include "base/check.h"
#include "passes/simplify/simplify.h"

namespace lissom {
namespace {

void check_declaration(const Edge& edge, const ValueType& declared) {
  const Inferred& proven = edge.inferred;
  if (proven.type == ElementType::undefined || declared.kind != ValueKind::tensor) return;
  if (declared.element != ElementType::undefined && declared.element != proven.type) {
    fail(ErrorCode::fail, "the model declares '{}' as {}, but it is {}", edge.name, declared.element,
         proven.type);
  }
  if (!proven.dims || !declared.shape) return;
  Dims dims;
  for (const Dimension& dimension : *declared.shape)
    dims.push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::unknown());
  if (!may_equal(dims, *proven.dims)) {
    fail(ErrorCode::fail, "the model declares '{}' with the shape {}, but it has {}", edge.name, dims,
         *proven.dims);
  }
}

void check_declarations_in(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [](const Graph& subgraph) { check_declarations_in(subgraph); });
    for (const Edge* output : node->outputs) {
      const auto declared = output ? graph.declared_types.find(output->name) : graph.declared_types.end();
      if (declared != graph.declared_types.end()) check_declaration(*output, declared->second);
    }
  }
}

}  // namespace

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

void check_declarations(Graph& graph, const Options& options) {
  infer_values(graph, options);
  check_declarations_in(graph);
}

}  // namespace lissom
