// What the weight-only GEMMs share. Their first input holds the rows.
#pragma once

#include "kernels/gemm/weight_only/gemm.h"
#include "ops/core/binding.h"

namespace lissom {

/// An attribute such as N or K.
int64_t size_attribute(const Node& node, const char* name);
/// The shape rule of a GEMM by weights [depth, columns].
void infer_weight_only_gemm(Inference& op, int64_t depth, int64_t columns);
/// Throws unless the input is absent or may have this many elements.
void check_size(const Inference& op, size_t input, int64_t size);

/// Multiplies by a matrix that a step has decoded to f32. The operator calls MatMul, and for a bias Add.
void multiply_by_decoded(Binding& op, const Operand& weights, const Operand& bias);

/// The micro-kernel that packs quantised weights, their scales and their zero points.
const MicroKernel& weight_only_packer();

/// What that has packed in `prepare`, or else in a buffer. It may be absent.
struct PackedItems {
  const void* prepared = nullptr;
  Ref ref;

  template <class T>
  const T* data(const Run& run) const {
    return prepared ? static_cast<const T*>(prepared) : run.data<T>(ref);
  }
};

struct PackedWeightOnly {
  PackedItems quantized, scales, zero_points;
};

/// Makes the first output. The bias is in f32, or absent.
void emit_weight_only_gemm(Binding& op, const WeightOnlyFormat& format, bool may_quantize_a,
                           const PackedWeightOnly& b, const Operand& bias);

}  // namespace lissom
