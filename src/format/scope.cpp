#include "format/scope.h"

#include <bit>
#include <utility>

#include "base/check.h"

namespace lissom {

Edge* OpenGraph::import(Edge* edge, const OpenGraph& owner) {
  if (&owner == this) return edge;
  Edge* outer = outer_->import(edge, owner);
  Edge*& inner = imports_[outer];
  if (!inner) {
    inner = graph.add_edge(outer->name);
    outer->constant ? make_constant(*inner, outer->constant) : captures_.push_back(outer);
  }
  return inner;
}

void OpenGraph::close(Node& node, std::span<OpenGraph> subgraphs) {
  std::unordered_map<const Edge*, Edge*> captured;
  for (const OpenGraph& user : subgraphs) {
    for (Edge* outer : user.captures_) {
      if (std::exchange(captured[outer], outer)) continue;
      node.inputs.push_back(outer);
      ++node.capture_count;
      for (OpenGraph& subgraph : subgraphs) {
        Edge* inner = subgraph.imports_[outer];
        subgraph.graph.inputs.push_back(inner ? inner : subgraph.graph.add_edge(outer->name));
      }
    }
  }
}

Scope::Scope(OpenGraph& graph, const Scope* parent, size_t capacity)
    : open(graph), parent_(parent), slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {}

void Scope::define(std::string_view name, Edge* edge) {
  if (name.empty()) fail(ErrorCode::invalid_graph, "an input or initializer has no name");
  const size_t hash = hash_of(name);
  Slot& slot = slots_[position_of(name, hash)];
  if (!slot.name.empty()) fail(ErrorCode::invalid_graph, "the value '{}' is defined twice", name);
  slot = {name, hash, edge};
}

std::optional<Edge*> Scope::resolve(std::string_view name) const {
  const size_t hash = hash_of(name);
  for (const Scope* scope = this; scope; scope = scope->parent_) {
    const Slot& slot = scope->slots_[scope->position_of(name, hash)];
    if (!slot.name.empty()) return slot.edge ? open.import(slot.edge, scope->open) : nullptr;
  }
  return std::nullopt;
}

size_t Scope::position_of(std::string_view name, size_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t position = hash & mask;; position = (position + 1) & mask) {
    const Slot& slot = slots_[position];
    if (slot.name.empty() || (slot.hash == hash && slot.name == name)) return position;
  }
}

}  // namespace lissom
