// Whatever a graph computes element by element from one tensor of quantised bytes to another is a table.
#pragma once

#include <optional>
#include <string>

#include "passes/rewriting/rewriter.h"

namespace lissom {

struct LookupTable {
  Edge* source;
  ElementType type;     // of the result
  std::string entries;  // for each stored byte of the source

  /// Evaluates the node, and those that lead to it, on all 256 values. The entries so are what they would
  /// compute, to the bit. Gives nothing unless all else that they read is constants of one element.
  static std::optional<LookupTable> of(const Node& node);

  bool is_identity() const;
  /// Those of a LookUp.
  Attributes attributes() const;
};

}  // namespace lissom
