// Finding nodes and constants that are the same.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace lissom {

/// Whether a tensor is small enough to be worth comparing, and of plain bytes.
bool is_comparable(const Tensor& tensor);
bool is_comparable(const LazyTensor& tensor);
uint64_t hash_of(const Tensor& tensor);
/// Bit for bit. False unless both are comparable.
bool equal(const Tensor& a, const Tensor& b);

/// The same for nodes that compute the same.
uint64_t hash_of(const Node& node, bool by_sizes);
/// Of the attributes that are numbers, text or small tensors. It is the same in every session.
uint64_t hash_of_attributes(const Node& node);
/// Whether two nodes differ at most in their inputs.
bool applies_the_same(const Node& a, const Node& b);
/// Whether the outputs of `a` can stand for those of `b`. With `by_sizes`, equal lists of sizes can,
/// whatever computes them.
bool computes_the_same(const Node& a, const Node& b, bool by_sizes);

}  // namespace lissom
