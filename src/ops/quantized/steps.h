// Emitting the steps that run the 8-bit GEMM.
#pragma once

#include "kernels/conv/int8_depthwise.h"
#include "kernels/gemm/int8/gemm.h"
#include "ops/core/binding.h"
#include "ops/core/preparation.h"

namespace lissom {

/// The parts of Int8Epilogue, each of which may be absent. They are row-major, with scales in f32. A zero
/// point or a scale has one element, or one for each row (of A) or column (of B) of each GEMM of the batch.
struct IntegerTerms {
  Operand a_zero_point, a_scale;
  Operand b_zero_point, b_scale;
  Operand y_zero_point, y_scale;  // both or neither; they replace the parameters in `fixed`
  Operand bias;                   // i32 or f32, for each column of each GEMM of the batch
  Operand residual;
  /// Its factor, its activation and its requantisation.
  Int8Epilogue fixed;
};

/// Packed matrices that `prepare` has made, or else that lie in a buffer.
struct IntegerWeights {
  const std::byte* prepared = nullptr;
  Ref ref;
  bool is_signed = true;
};

/// Packs an input if it is a constant matrix of bytes, stored as [columns, depth] if `transposed`.
std::shared_ptr<const void> prepare_integer_matrix(Preparation& op, size_t input, bool transposed);

/// Emits a step that packs each matrix of an operand [count, depth, columns].
IntegerWeights pack_matrices(Binding& op, const Operand& matrices);

/// The micro-kernel that packs 8-bit weights.
const MicroKernel& int8_packer();

/// Sets the shape's `result_size` itself.
void emit_int8_gemm(Binding& op, GemmShape shape, const Operand& a, const IntegerWeights& b,
                    const IntegerTerms& terms, const Operand& out);
void emit_int8_depthwise(Binding& op, const Int8DepthwiseShape& shape, const Operand& a,
                         const IntegerWeights& b, const IntegerTerms& terms, const Operand& out);

}  // namespace lissom
