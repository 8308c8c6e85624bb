#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "lissom/metadata.h"

namespace lissom {

struct OpsetImport {
  std::string domain;  // empty for ONNX's default domain
  int version = 0;
};

/// A model as read, with the calls of its local functions already inlined.
struct Model {
  int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  Metadata metadata;
  std::string path;  // of its file, if it has one
  Graph graph;
  /// The same graph for runs that give other shapes where the model declares scalars, if `graph` relies on
  /// those declarations. The two share their constants.
  std::unique_ptr<Graph> general_graph;
  /// The values of the graph's last inputs: initializers that a caller may override.
  std::vector<std::shared_ptr<Constant>> input_defaults;
};

}  // namespace lissom
