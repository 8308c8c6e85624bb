#include "ort/editor/merge.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "format/graph_builder.h"
#include "format/known_opsets.h"
#include "ort/editor/drafts.h"

namespace lissom::ort {
namespace {

const DraftGraph& graph_in(const OrtModel& draft) {
  check(draft.graph != nullptr, "the model has no graph: give it one with AddGraphToModel");
  return *draft.graph;
}

void merge_opsets(std::vector<OpsetImport>& opsets, std::span<const OpsetImport> added) {
  check_opsets_are_known(added);
  for (const auto& [domain, version] : added) {
    const OpsetImport* own = find_import(opsets, domain);
    check(!own || own->version == version, "the model imports opset {} of '{}', which cannot change to {}",
          own ? own->version : 0, domain, version);
    import_opset(opsets, domain, version);
  }
}

/// As in ONNX Runtime, a value that stays in the list keeps its type.
void redeclare(std::vector<ValueInfo>& list, std::span<const OrtValueInfo* const> values, NamedGraph& graph) {
  if (values.empty()) return;
  std::vector<ValueInfo> replacement;
  for (const OrtValueInfo* value : values) {
    const auto earlier = std::ranges::find(list, value->edge.name, &ValueInfo::name);
    replacement.push_back(earlier != list.end() ? *earlier : ValueInfo{value->edge.name, value->type});
    graph.values.push_back(replacement.back());
  }
  list = std::move(replacement);
}

void merge_node(NamedModel& model, const Node& node) {
  NamedNode named = {.type = model.keep(node.type),
                     .domain = model.keep(node.domain),
                     .name = model.keep(node.name),
                     .input_count = static_cast<uint32_t>(node.inputs.size())};
  for (const Edges* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) named.names.push_back(edge ? model.keep(edge->name) : "");
  }
  for (const Attribute& attribute : node.attributes) {
    named.attributes.push_back(
        {model.keep(attribute.name), std::make_unique<Attribute::Content>(attribute.content)});
  }
  model.graph.nodes.push_back(std::move(named));
}

/// A session drops and replaces its constants' elements, so each gets constants of its own.
std::shared_ptr<Constant> constant_for_session(const DraftInitializer& initializer) {
  const Tensor& tensor = initializer.edge.constant->tensor;
  return Constant::of(initializer.must_copy ? tensor.clone() : tensor);
}

}  // namespace

void merge_draft(NamedModel& model, const OrtModel& draft) {
  const DraftGraph& source = graph_in(draft);
  NamedGraph& graph = model.graph;
  merge_opsets(model.opsets, draft.opsets);
  redeclare(graph.inputs, source.inputs, graph);
  redeclare(graph.outputs, source.outputs, graph);
  for (const auto& node : source.nodes) merge_node(model, node->node);

  // Of two initializers with one name the last counts, which in ONNX Runtime is the model's own.
  std::vector<NamedConstant> initializers;
  for (const auto& added : source.own_initializers)
    initializers.push_back({model.keep(added->edge.name), constant_for_session(*added)});
  for (const NamedConstant& own : graph.initializers) initializers.push_back(own);
  graph.initializers = std::move(initializers);
}

Model model_of(const OrtModel& draft) {
  const DraftGraph& source = graph_in(draft);
  check(find_import(draft.opsets, ""), "the model must import an opset of ONNX's default domain, \"\"");
  NamedModel model = {.ir_version = source.model.ir_version};
  model.graph.name = source.graph.name;
  merge_draft(model, draft);
  return build_model(std::move(model));
}

}  // namespace lissom::ort
