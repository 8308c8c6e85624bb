// Row tiling: computing a chain of nodes a few rows at a time, so that the images between them never leave
// the cache. Where windows overlap, the rows at a tile's edges are computed twice.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/function.h"
#include "graph/node.h"
#include "ops/core/operand.h"

namespace lissom {

using Nodes = std::span<const std::unique_ptr<Node>>;
/// Gives the default Operand for an edge that has not been computed.
using OperandOf = FunctionRef<const Operand&(const Edge&)>;

/// The first of the nodes, as far as they might be tiled together for some operands. Mostly none.
Nodes tileable_nodes(Nodes nodes);

struct TiledNodes {
  /// Stands for the first `length` nodes, with exactly the operands that it was made for.
  std::unique_ptr<Node> node;
  size_t length = 0;
};

/// Without a node if tiling would not pay.
TiledNodes tile_by_rows(Nodes tileable, OperandOf operand_of, int threads);

}  // namespace lissom
