// A graph as plug-ins read it. The graph's names must be unique: see name_as_in_a_file.
#pragma once

#include <span>
#include <unordered_map>

#include "ort/editor/graph_objects.h"

namespace lissom::ort {

class GraphView final : public OrtGraph {
 public:
  GraphView(const Model& whole, const Graph& shown, const OrtNode* owner = nullptr);
  /// Some nodes of another view.
  GraphView(const GraphView& larger, std::span<const OrtNode* const> chosen);

  /// Makes the constants inputs too, after the others.
  void feed_constants();

 private:
  void add(const Node& node, size_t id);
  OrtValueInfo* value_of(const Edge* edge);

  std::unordered_map<const Edge*, OrtValueInfo> values_;
};

}  // namespace lissom::ort
