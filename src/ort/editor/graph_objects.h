// Values, nodes and graphs as the ABI shows them. Each is either a draft, which the model editor made, or a
// part of the view that a plug-in is given. The same functions read both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/model.h"
#include "ort/c_api/types.h"
#include "ort/custom_ops/custom_operators.h"

struct OrtValueInfo {
  OrtValueInfo(const lissom::Edge& shown, OrtTypeInfo declared) : edge(shown), type(std::move(declared)) {}
  OrtValueInfo(const OrtValueInfo&) = delete;
  OrtValueInfo& operator=(const OrtValueInfo&) = delete;
  virtual ~OrtValueInfo() = default;

  const lissom::Edge& edge;
  OrtTypeInfo type;
  const OrtNode* producer = nullptr;
  size_t producer_output = 0;
  std::vector<std::pair<const OrtNode*, int64_t>> readers;  // with the input's position, or -1 for a capture
  bool is_input = false;
  bool is_output = false;
  bool is_capture = false;
  bool is_loose = false;  // a draft that its caller still owns
  const lissom::ExternalRange* external = nullptr;
  mutable std::optional<OrtValue> constant;  // once asked for
};

struct OrtGraph {
  OrtGraph(const lissom::Model& whole, const lissom::Graph& shown) : model(whole), graph(shown) {}
  OrtGraph(const OrtGraph&) = delete;
  OrtGraph& operator=(const OrtGraph&) = delete;
  virtual ~OrtGraph();

  const lissom::Model& model;
  const lissom::Graph& graph;
  const OrtNode* parent = nullptr;
  std::basic_string<ORTCHAR_T> path;
  std::vector<std::unique_ptr<OrtNode>> nodes;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> initializers;
  bool is_in_model = false;  // a draft that an OrtModel has taken over
};

struct OrtNode {
  explicit OrtNode(const lissom::Node& shown) : node(shown) {}
  OrtNode(const OrtNode&) = delete;
  OrtNode& operator=(const OrtNode&) = delete;
  virtual ~OrtNode();

  const lissom::Node& node;
  const OrtGraph* graph = nullptr;  // which owns it; null for a draft that its caller still owns
  size_t id = 0;                    // its position in the whole graph
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> captures;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<OrtOpAttr> attributes;
  std::vector<std::pair<const char*, std::unique_ptr<OrtGraph>>> bodies;
};
