// Working a chain of nodes band by band, so that the images between them never leave the cache.
// Where windows overlap, the rows at a band's edges are computed twice.
#pragma once

#include <memory>

#include "ops/bands/chain.h"

namespace lissom {

/// Stands for the first of the nodes, as many as its `unfused` graph has, with exactly these operands.
/// Null if bands would not pay. The arguments are as for find_chain.
std::unique_ptr<Node> in_bands(std::span<const std::unique_ptr<Node>> nodes,
                               FunctionRef<const Operand&(const Edge&)> operand_of, int threads);

}  // namespace lissom
