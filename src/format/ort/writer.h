// Models to ONNX Runtime's .ort files, of format 6. Like the reader, the writer knows no operator.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/function.h"
#include "graph/model.h"

namespace lissom {

/// What the file says of a node's operator, since ONNX Runtime's minimal builds have no schemas.
struct OrtOperator {
  struct Port {
    bool is_output;
    uint32_t index;
  };

  int since = 1;
  /// How many of the node's inputs belong to each parameter.
  std::vector<int32_t> input_counts;
  /// The parameters under each name by which a kernel may ask for their type.
  std::map<std::string, std::vector<Port>> constraints;
};

/// Writes atomically. Each output of a graph must come from a node and be no other output, unless it is the
/// main graph's input or output of the same name. `type_of` gives a tensor's, a sequence's or a map's.
void write_ort_file(const Model& model, const std::string& path,
                    FunctionRef<OrtOperator(const Node&)> operator_of,
                    FunctionRef<ValueType(const Edge&)> type_of);

}  // namespace lissom
