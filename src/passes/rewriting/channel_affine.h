// Arithmetic on each output channel of a GEMM or convolution. Lowering folds it into the epilogue, and
// `lissom simplify` into the weights.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/rewriting/rewriter.h"

namespace lissom {

/// A value for each channel.
using Column = std::vector<double>;

/// Where the channels lie in a tensor.
struct ChannelAxis {
  /// Those of the result of a GEMM or convolution. Nothing unless its weights are a constant that fits it.
  static std::optional<ChannelAxis> of_result(const Node& layer);

  /// A constant's value for each channel, if it is f32 and varies along no other axis when it is broadcast.
  std::optional<Column> column_of(const Edge* edge) const;
  /// The same for a parameter that lists the channels.
  std::optional<Column> listed_in(const Edge* edge) const {
    return ChannelAxis{channels, 0, 2}.column_of(edge);
  }

  int64_t channels = 0;
  size_t axes_after = 0;
  size_t least_rank = 0;
};

/// (x + shift) * scale + bias on each channel, to which further steps can be appended.
///
/// A step that finds its place free takes it, and so rounds as the node that it comes from. Any other is
/// merged so that the result stays within a few units of its last place, however much of x the constants
/// cancel.
struct ChannelAffine {
  /// Returns false, and leaves the columns undefined, if a merged constant would be out of range.
  bool append(const ChannelAffine& next);

  // Each is empty if there is no such step. A shift comes only with a scale.
  Column shift, scale, bias;
};

/// Reads what an Add, Sub, Mul, Div or BatchNormalization does to the channels of `x`, which is its first
/// input unless it commutes. Declines if the node does anything else.
Declined read_affine(const Node& node, const Edge* x, const ChannelAxis& axis, ChannelAffine& affine);

}  // namespace lissom
