#include "slim/survey.h"

#include <algorithm>

#include "format/onnx/reader.h"
#include "lissom/session.h"
#include "ops/core/schema.h"
#include "passes/declarations.h"
#include "passes/resolve.h"
#include "passes/simplify/simplify.h"
#include "slim/features.h"

namespace lissom::slim {
namespace {

void for_each_node(Graph& graph, FunctionRef<void(const Node&)> visit) {
  graph.prune();
  for (const auto& node : graph.nodes) {
    visit(*node);
    for_each_subgraph(*node, [&](Graph& subgraph) { for_each_node(subgraph, visit); });
  }
}

/// The edges of a variadic parameter count as one.
TypesByPosition types_of(std::span<Edge* const> edges, size_t parameters) {
  TypesByPosition types;
  for (size_t i = 0; i < edges.size(); ++i) {
    if (!edges[i]) continue;
    TypeSet& set = types[std::min(i, parameters - 1)];
    set = set | TypeSet{edges[i]->inferred.type};
  }
  types.try_emplace(0);
  return types;
}

OperatorUse use_by(const Node& node) {
  if (!node.schema) return {.opsets = {node.opset}, .typed = false, .surveyed = false};
  const auto own_inputs = node.inputs.slice(0, node.inputs.size() - node.capture_count);
  return {.opsets = {node.opset},
          .inputs = types_of(own_inputs, node.schema->inputs.size()),
          .outputs = types_of(node.outputs, node.schema->outputs.size())};
}

bool has_custom_operators(Graph& graph) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) {
    found |= !node.domain.empty() && !find_operator(node.domain, node.type);
  });
  return found;
}

void note_family_of(std::string_view rewrite, Names& needs) {
  for (const Feature& feature : all_features()) {
    if (feature.rewrites && std::ranges::count(feature.rewrites(), rewrite, &Rewrite::name) > 0)
      needs.emplace(feature.name);
  }
}

Names needs_of_loading(const std::string& model_path, Options options) {
  Names needs, families;
  options.on_rewrite = [&](std::string_view rewrite, std::string_view, std::string_view declined) {
    if (declined.empty()) note_family_of(rewrite, families);
  };
  {
    const Recording recording(needs);
    const Session session(model_path, options);
  }
  needs.merge(families);
  return needs;
}

}  // namespace

Requirements survey(const std::string& model_path, bool allow_custom_operators) {
  const Options options{.threads = 1, .on_warning = [](std::string_view) {}};
  Model model = read_onnx_file(model_path, options);
  Requirements found;
  if (!allow_custom_operators || !has_custom_operators(model.graph)) {
    declare_inputs(model.graph, options);
    resolve_operators(model, options);
    infer_values(model.graph, options);
    found.needs = needs_of_loading(model_path, options);
  }
  for_each_node(model.graph,
                [&](const Node& node) { found.operators[{node.domain, node.type}].add(use_by(node)); });
  return found;
}

}  // namespace lissom::slim
