// The weights of MatMulNBits: how they lie in its inputs, and how they are packed.
#pragma once

#include <array>
#include <memory>

#include "ops/core/preparation.h"
#include "ops/weight_only/steps.h"

namespace lissom {

/// Of a node with MatMulNBits' attributes, and with its inputs from B to the zero points.
struct NBitsWeights {
  enum Input : size_t { quantized = 1, scales, zero_points };

  explicit NBitsWeights(const Node& node);
  /// Packs the inputs that are constants. Nodes with the same constants share the result.
  static std::shared_ptr<const NBitsWeights> prepare(Preparation& op);

  /// How many an input of this type must have.
  int64_t elements(size_t input, ElementType type) const;
  /// The scales or the zero points of some columns, as [count][blocks] in f32.
  void read_reals(float* values, const void* source, ElementType type, int64_t first, int64_t count) const;
  /// The prepared inputs, and steps that pack the others.
  PackedWeightOnly packed(Binding& op) const;

  int64_t columns, depth;
  WeightOnlyFormat format;

 private:
  int64_t zero_point_bytes() const;
  /// Shows the scales or the zero points as they are to be packed.
  void with_values(size_t input, const void* source, ElementType type,
                   FunctionRef<void(const BlockValues&)> use) const;
  ElementType packed_type(size_t input) const {
    return input == scales ? format.scale_type : format.zero_point_type;
  }
  int64_t packed_bytes(size_t input) const;
  void pack(size_t input, void* packed, const void* source, ElementType type) const;

  std::array<std::shared_ptr<const void>, zero_points + 1> prepared_ = {};  // by input
};

}  // namespace lissom
