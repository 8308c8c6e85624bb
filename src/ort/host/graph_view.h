// A graph as plug-ins read it. The graph's names must be unique: see name_as_in_a_file.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/model.h"
#include "ort/c_api/types.h"
#include "ort/custom_ops/custom_operators.h"

struct OrtValueInfo {
  const lissom::Edge& edge;
  OrtTypeInfo type;
  const OrtNode* producer = nullptr;
  size_t producer_output = 0;
  std::vector<std::pair<const OrtNode*, int64_t>> readers;  // with the input's position, or -1 for a capture
  bool is_input = false;
  bool is_output = false;
  bool is_capture = false;
  mutable std::optional<OrtValue> constant;  // once asked for
};

struct OrtNode {
  const lissom::Node& node;
  const OrtGraph& graph;
  size_t id = 0;  // its position in the whole graph
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> captures;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<OrtOpAttr> attributes;
  std::vector<std::pair<const char*, std::unique_ptr<OrtGraph>>> bodies;
};

struct OrtGraph {
  OrtGraph(const lissom::Model& whole, const lissom::Graph& shown, const OrtNode* owner = nullptr);
  /// Some nodes of another view.
  OrtGraph(const OrtGraph& larger, std::span<const OrtNode* const> chosen);
  OrtGraph(const OrtGraph&) = delete;
  OrtGraph& operator=(const OrtGraph&) = delete;
  ~OrtGraph();

  /// Makes the constants inputs too, after the others.
  void feed_constants();

  const lissom::Model& model;
  const lissom::Graph& graph;
  const OrtNode* const parent;
  const std::basic_string<ORTCHAR_T> path;
  std::deque<OrtNode> nodes;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> initializers;

 private:
  void add(const lissom::Node& node, size_t id);
  OrtValueInfo* value_of(const lissom::Edge* edge);

  std::unordered_map<const lissom::Edge*, OrtValueInfo> values_;
};
