// What the model editor's calls make. Drafts refer to each other only by names, which nothing checks until
// a model is built from them.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ort/editor/graph_objects.h"

namespace lissom::ort {

/// Holds what a draft shows. It is the draft's first base, so that it is made first.
template <class T>
struct Backing {
  T own;
};

struct DraftValue : Backing<Edge>, OrtValueInfo {
  DraftValue(std::string_view name, OrtTypeInfo declared);
};

struct DraftInitializer final : DraftValue {
  using DraftValue::DraftValue;

  std::unique_ptr<OrtValue> given;  // whose elements the edge's constant may borrow
  bool must_copy = false;           // whether each session needs elements of its own
};

struct DraftNode final : Backing<Node>, OrtNode {
  DraftNode() : OrtNode(own) {}

  std::vector<std::unique_ptr<DraftValue>> values;  // its inputs and outputs, which have only names
};

struct DraftGraph final : Backing<Model>, OrtGraph {
  DraftGraph();

  std::vector<std::unique_ptr<OrtValueInfo>> own_inputs;
  std::vector<std::unique_ptr<OrtValueInfo>> own_outputs;
  std::vector<std::unique_ptr<DraftInitializer>> own_initializers;
};

}  // namespace lissom::ort

struct OrtModel {
  std::vector<lissom::OpsetImport> opsets;
  std::unique_ptr<lissom::ort::DraftGraph> graph;
};
