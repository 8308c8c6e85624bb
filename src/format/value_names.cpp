#include "format/value_names.h"

#include "base/text.h"

namespace lissom {

ValueNames::ValueNames(const Graph& main) : main_(main) {
  for (const auto* list : {&main.declared_inputs, &main.declared_outputs}) {
    for (const ValueInfo& info : *list) taken_.insert(info.name);
  }
}

GraphNames ValueNames::open(const Graph& graph, std::span<const std::string_view> captures) {
  const auto declare = [&](const ValueInfo& info) {
    return &graph == &main_ ? std::string_view(info.name) : unique(info.name);
  };
  GraphNames names;
  names.edges.resize(graph.edges.size());
  const size_t own = graph.declared_inputs.size();
  for (size_t i = 0; i < own + captures.size(); ++i)
    names.edges[graph.inputs[i]->id] = i < own ? declare(graph.declared_inputs[i]) : captures[i - own];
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
  if (!edge->constant) return name = unique(edge->name);
  std::string_view& shared = constant_names_[edge->constant.get()];
  if (shared.empty()) {
    shared = unique(edge->name);
    constants_.emplace_back(shared, edge->constant.get());
  }
  return name = shared;
}

std::string_view ValueNames::unique(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || taken_.contains(name)) name = format_text("{}_{}", wanted, ++suffix_);
  return *taken_.insert(std::move(name)).first;
}

}  // namespace lissom
