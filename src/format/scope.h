// Finding the edge that a name stands for, across nested graphs.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace lissom {

/// A graph under construction, and its view of the values in the graphs around it.
class OpenGraph {
 public:
  /// The main graph.
  explicit OpenGraph(Graph& built) : graph(built) {}
  /// A subgraph of a node in `outer`.
  OpenGraph(Graph& built, OpenGraph& outer) : graph(built), outer_(&outer) {}

  /// This graph's edge for an edge of `owner`, which is this graph or one around it.
  Edge* import(Edge* edge, const OpenGraph& owner);

  /// Appends what any of a node's subgraphs imported to the inputs of the node and of each of them.
  static void close(Node& node, std::span<OpenGraph> subgraphs);

  Graph& graph;

 private:
  OpenGraph* outer_ = nullptr;
  std::unordered_map<const Edge*, Edge*> imports_;  // by the outer graph's edge
  std::vector<Edge*> captures_;                     // the outer graph's edges that are no constants
};

/// The names that a graph or the body of a function defines. They hide those of the parent.
class Scope {
 public:
  /// `capacity` bounds the number of names.
  Scope(OpenGraph& graph, const Scope* parent, size_t capacity);

  /// Throws if the name is defined already. A null edge stands for an omitted argument of a function.
  void define(std::string_view name, Edge* edge);
  /// The edge for a name that this very scope defines, or null.
  Edge* find(std::string_view name) const { return slots_[position_of(name, hash_of(name))].edge; }
  bool defines(std::string_view name) const { return !slots_[position_of(name, hash_of(name))].name.empty(); }
  /// The edge in this scope's graph for a name that it or a parent defines. Nothing if none does.
  std::optional<Edge*> resolve(std::string_view name) const;

  OpenGraph& open;

 private:
  struct Slot {
    std::string_view name;  // empty if the slot is free
    size_t hash = 0;
    Edge* edge = nullptr;
  };

  static size_t hash_of(std::string_view name) { return std::hash<std::string_view>()(name); }
  size_t position_of(std::string_view name, size_t hash) const;

  const Scope* parent_;
  std::vector<Slot> slots_;  // a hash table with linear probing
};

}  // namespace lissom
