// What an operator's `prepare` sees: the constants of one node, once, at load.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

class WeightPacker;

class Preparation {
 public:
  Preparation(const Node& prepared, WeightPacker& packer, bool rewrites)
      : node(prepared), may_rewrite(rewrites), packer_(packer) {}

  /// Its shapes have not been checked if they were unknown at load: pack only what looks right, and
  /// leave the error to the shape rule.
  const Node& node;
  /// Options::rewrite: whether the node may be computed by another formula than its own.
  const bool may_rewrite;

  /// The input's tensor if it is a constant, or else null. A large one may be unaligned.
  const Tensor* constant(size_t input) const;

  /// The packed form of a constant input: `bytes` of aligned, zeroed memory, filled by `fill`. All nodes
  /// and sessions that name the same `layout` for the same constant share one copy, so the layout must
  /// name everything else on which the result depends.
  ///
  /// The node gives up the input by this: `bind` still sees its type and shape, but not its elements.
  std::shared_ptr<const void> pack(size_t input, std::string_view layout, size_t bytes,
                                   FunctionRef<void(void* packed)> fill);

  /// The preparation of a node that does some of this one's work. See part.h.
  Preparation of_part(const Node& part) const { return {part, packer_, may_rewrite}; }

  /// The inputs given up so far.
  SmallVector<uint32_t, 4> packed_inputs;

 private:
  WeightPacker& packer_;
};

}  // namespace lissom
