// What can be learned about one node at load.
#pragma once

#include <memory>
#include <vector>

#include "graph/node.h"

namespace lissom {

/// Applies the node's shape rule, and stores what it proves in the output edges. Throws, naming the node,
/// if the node cannot be valid.
void infer(const Node& node);

/// The node's outputs (null where omitted), if they are the same in every run and worth keeping; or else
/// nothing. Its facts must have been inferred.
std::vector<std::shared_ptr<Constant>> fold(const Node& node);

}  // namespace lissom
