// The matrices W and R of a recurrent operator, as the GEMM reads them.
#pragma once

#include "ops/core/preparation.h"
#include "ops/gemm/steps.h"
#include "ops/recurrent/cell.h"

namespace lissom {

/// The inputs of the recurrent operators.
namespace recurrent {
enum Input : size_t {
  x,
  w,
  r,
  bias,
  lengths,
  initial_h,
  initial_c,
  peepholes,
  w_scale,
  w_zero,
  r_scale,
  r_zero
};
}

/// Whether it is DynamicQuantizeLSTM, whose matrices are integers and lie the other way round.
inline bool is_quantized(const Node& node) { return !node.domain.empty(); }
Cell cell_of(const Node& node);

/// The matrices of all directions, each [depth, columns], packed one after another. Those of a GRU's R
/// are in two parts, as Recurrence::multiply needs them.
struct MatrixStack {
  MatrixStack(const Node& node, size_t input, const Shape& shape);

  int64_t part_columns(int part) const { return part == 0 ? first_columns : columns - first_columns; }
  /// In floats.
  int64_t offset(int64_t direction, int part) const;
  void pack(float* packed, const void* floats) const;

  bool depth_first;
  int64_t directions, depth, columns, first_columns;
};

std::shared_ptr<const void> prepare_recurrent(Preparation& op);

/// W or R, from `prepare` or else packed by a step. Integers have lost their zero point, but not their scale.
Weights packed_weights(Binding& op, size_t input);

/// The scales of W or R as [directions, columns], if it has any.
Operand weight_scales(Binding& op, size_t input);

}  // namespace lissom
