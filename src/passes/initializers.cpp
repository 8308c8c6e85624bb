#include "passes/initializers.h"

#include <algorithm>
#include <map>

#include "base/check.h"

namespace lissom {
namespace {

struct Replacement {
  const Tensor* given = nullptr;
  std::shared_ptr<Constant> before;
  std::shared_ptr<Constant> after;
};

using Replacements = std::map<std::string_view, Replacement>;

void replace(std::string_view name, std::shared_ptr<Constant>& constant, Replacements& replacements) {
  const auto found = replacements.find(name);
  if (found == replacements.end()) return;
  const Tensor& given = *found->second.given;
  const Tensor& own = constant->tensor;
  check(given.type() == own.type() && given.shape() == own.shape(),
        "the initializer '{}' is {}{}, but the tensor given for it is {}{}", name, own.type(), own.shape(),
        given.type(), given.shape());
  const bool aligned = reinterpret_cast<uintptr_t>(given.data()) % size_of(given.type()) == 0;
  found->second.before = constant;
  found->second.after = constant = Constant::of(aligned ? given : given.clone());
}

/// A subgraph has edges of its own for the outer constants that it uses.
void follow_in_subgraphs(const Graph& graph, const Replacements& replacements) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](const Graph& subgraph) {
      for (const auto& edge : subgraph.edges) {
        const auto found = replacements.find(edge->name);
        if (found == replacements.end() || edge->constant != found->second.before) continue;
        edge->constant = found->second.after;
      }
      follow_in_subgraphs(subgraph, replacements);
    });
  }
}

}  // namespace

void replace_initializers(Model& model, const Options& options) {
  if (options.initializers.empty()) return;
  Replacements by_name;
  for (const auto& [name, tensor] : options.initializers) by_name[name].given = &tensor;
  for (const auto& edge : model.graph.edges) {
    if (edge->constant) replace(edge->name, edge->constant, by_name);
  }
  const auto overridable = std::span(model.graph.declared_inputs).last(model.input_defaults.size());
  for (size_t i = 0; i < overridable.size(); ++i)
    replace(overridable[i].name, model.input_defaults[i], by_name);
  for (const auto& [name, replacement] : by_name) {
    check(replacement.after || std::ranges::count(options.optional_initializers, name) > 0,
          "a tensor is given for the initializer '{}', but the model has none of that name", name);
  }
  follow_in_subgraphs(model.graph, by_name);
}

}  // namespace lissom
