#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ops/core/operand.h"

namespace lissom {

/// The kinds, types and shapes of a node's inputs and outputs, kept compactly for errors and profiles.
class CallSignature {
 public:
  CallSignature() = default;
  CallSignature(std::span<const Operand> inputs, std::span<const Operand> outputs);

  /// "float[1,3], int64[]"
  std::string describe_inputs() const;
  /// "[1,3], [] -> [1]"
  std::string describe_shapes() const;
  /// The inputs and then the outputs, without strides or places.
  std::vector<Operand> operands() const;

 private:
  std::vector<int64_t> words_;  // for each operand its kind, type and rank, and then its sizes
  size_t input_count_ = 0;
};

}  // namespace lissom
