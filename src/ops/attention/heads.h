// Tensors of attention heads, which are always seen as [batch, heads, length, size].
#pragma once

#include "ops/core/binding.h"

namespace lissom {

/// The axis order in which the heads of one token lie together, so that they join without a copy.
inline constexpr int64_t token_major[] = {0, 2, 1, 3};

// For shape rules.

/// Throws, naming the input, unless it is omitted or may have these dimensions.
void check_dims(const Inference& op, size_t input, const Dims& expected);
/// The input's dimensions. Throws, naming it, unless it has this rank.
const Dims& dims_of_rank(const Inference& op, size_t input, size_t rank);
/// Throws unless both inputs are given or neither is.
void check_paired(const Inference& op, size_t first, size_t second);
/// An attribute that counts something. Throws unless it is there and positive.
int64_t positive_attribute(const Node& node, const char* attribute);
/// Throws unless the heads divide the width.
Dim head_size(Dim width, Dim heads);
/// Of an input that is [batch, length, heads * size], or that has rank 4 already.
Dims head_dims(const Inference& op, size_t input, int64_t heads);
/// Checks that queries, keys and values fit together, and returns the dimensions of the result's heads.
Dims attended_dims(const Dims& q, const Dims& k, const Dims& v);
/// [batch, length, heads * size].
Dims joined_dims(const Dims& heads);
/// Those of `fresh` after the cache in the input `past`, if there is one.
Dims cached_dims(const Inference& op, size_t past, Dims fresh);

// For binding.

/// See head_dims.
Operand split_heads(Binding& op, const Operand& x, int64_t heads);
/// Gives an output of rank 3 or 4 these heads, in its own type.
void set_heads_output(Binding& op, size_t output, const Operand& heads);
/// Gives an output, unless it is omitted, the operand in the output's own type.
void set_converted_output(Binding& op, size_t output, const Operand& operand);
/// `fresh` after `past`, which may be absent, along the second last axis.
Operand appended(Binding& op, const Operand& past, const Operand& fresh);

}  // namespace lissom
