// What an operator's `prepare` sees: the constants of one node, once, at load. Nodes with weights are
// prepared on several threads at once.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

class WeightStore;
struct Weight;

class Preparation {
 public:
  Preparation(const Node& prepared, const std::shared_ptr<WeightStore>& store, bool rewrites)
      : node(prepared), may_rewrite(rewrites), store_(store) {}

  /// Its shapes have not been checked if they were unknown at load: pack only what looks right, and
  /// leave the error to the shape rule.
  const Node& node;
  /// Options::rewrite: whether the node may be computed by another formula than its own.
  const bool may_rewrite;

  /// The input's tensor if it is a constant, or else null. A large one may be unaligned.
  const Tensor* constant(size_t input) const;

  /// The packed form of a constant input: `bytes` of aligned, zeroed memory, filled by `fill`. All nodes
  /// and sessions that name the same `format` for the same constant share one copy, so the format must
  /// name everything else on which the result depends.
  ///
  /// The node gives up the input by this: `bind` still sees its type and shape, but not its elements.
  std::shared_ptr<const void> pack(size_t input, std::string_view format, uint64_t bytes,
                                   FunctionRef<void(void* packed)> fill);

  /// A constant input for `bind` to pack, once it knows which format it needs.
  Weight pack_later(size_t input);

  /// The bytes of a 2- or 4-bit input as its file packs them, the first element in the lowest bits. Null
  /// unless it is a constant that is still packed so. Otherwise the node gives up the input, as by `pack`.
  std::shared_ptr<const void> keep_stored(size_t input);

  /// The preparation of a node that does some of this one's work. See part.h.
  Preparation of_part(const Node& part) const { return {part, store_, may_rewrite}; }

  /// The inputs given up so far.
  SmallVector<uint32_t, 4> packed_inputs;
  /// The inputs of `pack_later`, which need no alignment.
  SmallVector<uint32_t, 4> late_inputs;

 private:
  const std::shared_ptr<WeightStore>& store_;
};

}  // namespace lissom
