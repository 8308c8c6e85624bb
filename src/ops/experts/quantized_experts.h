// The formats of QMoE's weights, and how they become those of the weight-only GEMM.
#pragma once

#include <array>

#include "ops/experts/expert_gemm.h"

namespace lissom {

/// How a column's values lie in the file. The first is always in the lowest bits.
enum class ExpertCoding : uint8_t {
  integers,
  /// Of 2 or 4 bits, in the tiles that ONNX Runtime's CUDA kernels read.
  tiled_integers,
  /// E2M1.
  floats,
};

/// One of QMoE's projections.
struct QuantizedExperts {
  enum Item : size_t { values, scales, zero_points };
  struct Packed {
    /// By Item; null where one is not packed.
    std::array<std::shared_ptr<const void>, 3> items;
    ElementType scale_type = ElementType::f32, zero_point_type = ElementType::f32;
    bool rounds_activations = false;
  };

  /// In a column.
  int64_t blocks() const;
  /// Of a column, or of a whole matrix if there are no blocks.
  int64_t zero_point_bytes() const;

  /// Packs the inputs that are constants, whose shapes must have been checked.
  Packed pack(Preparation& op) const;
  /// `packed` is null if the node was not prepared.
  OwnedExpertGemm gemm(Binding& op, const Packed* packed, int64_t rows, Ref bias, Ref factors) const;

  ExpertStack stack;
  int bits;
  /// 0 if a whole column has one scale.
  int64_t block_size;
  ExpertCoding coding;
  /// By Item.
  std::array<size_t, 3> inputs;
};

}  // namespace lissom
