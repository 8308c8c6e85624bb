#include "format/value_names.h"

#include "base/text.h"

namespace lissom {

bool has_root_subgraphs(const Node& node) { return node.domain == "com.microsoft"; }

ValueNames::ValueNames(const Graph& main) { add_root(main); }

void ValueNames::add_root(const Graph& graph) {
  roots_.push_back({.graph = &graph});
  for (const auto* list : {&graph.declared_inputs, &graph.declared_outputs}) {
    for (const ValueInfo& info : *list) taken_.insert(info.name);
  }
}

GraphNames ValueNames::open(const Graph& graph, std::span<const std::string_view> captures,
                            const Node* owner) {
  const bool is_inner_root = owner && has_root_subgraphs(*owner);
  if (is_inner_root) add_root(graph);
  const auto declare = [&](const ValueInfo& info) {
    return &graph == roots_.back().graph ? std::string_view(info.name) : unique(info.name);
  };
  GraphNames names;
  names.edges.resize(graph.edges.size());
  const size_t own = graph.declared_inputs.size();
  for (size_t i = 0; i < own + captures.size(); ++i)
    names.edges[graph.inputs[i]->id] = i < own ? declare(graph.declared_inputs[i]) : captures[i - own];
  for (size_t back = 1; is_inner_root && back <= captures.size(); ++back) {
    const Edge &outer = *owner->inputs[owner->inputs.size() - back],
               &inner = *graph.inputs[graph.inputs.size() - back];
    if (outer.constant && inner.uses > 0) names.edges[inner.id] = name_of_constant(outer);
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Edge* edge = graph.outputs[i];
    const std::string_view name = names.outputs.emplace_back(declare(graph.declared_outputs[i]));
    if (edge->producer && names.edges[edge->id].empty()) names.edges[edge->id] = name;
    if (names.edges[edge->id] != name) names.copies[name] = edge;
  }
  return names;
}

std::string_view ValueNames::name_of(const Edge* edge, GraphNames& names) {
  if (!edge) return {};
  std::string_view& name = names.edges[edge->id];
  if (!name.empty()) return name;
  return name = edge->constant ? name_of_constant(*edge) : unique(edge->name);
}

ValueNames::Constants ValueNames::close(const Graph& graph) {
  if (&graph != roots_.back().graph) return {};
  Constants constants = std::move(roots_.back().constants);
  roots_.pop_back();
  return constants;
}

std::string_view ValueNames::name_of_constant(const Edge& edge) {
  std::string_view& name = roots_.back().names[edge.constant.get()];
  if (name.empty()) {
    name = unique(edge.name);
    roots_.back().constants.emplace_back(name, edge.constant.get());
  }
  return name;
}

std::string_view ValueNames::unique(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || taken_.contains(name)) name = format_text("{}_{}", wanted, ++suffix_);
  return *taken_.insert(std::move(name)).first;
}

}  // namespace lissom
