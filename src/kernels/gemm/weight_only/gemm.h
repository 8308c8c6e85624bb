// The product of f32 rows by weights of 2, 4 or 8 bits.
#pragma once

#include <cstddef>

#include "kernels/gemm/weight_only/microkernel.h"

namespace lissom {

/// The bytes that `length` 32-bit items for each column take in panels.
int64_t packed_items_bytes(Isa isa, int64_t columns, int64_t length);
/// From [columns][length] at any alignment. For codes, scales and zeros alike.
void pack_items(Isa isa, void* packed, const void* source, int64_t columns, int64_t length);

struct WeightOnlyShape {
  WeightOnlyFormat format;
  int64_t rows;
  int64_t columns;
  /// Whether each block of activations may be rounded to 8 bits.
  bool may_round;

  double flops() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct WeightOnlyData {
  const float* a;  // [rows][depth]
  WeightOnlyWeights b;
  const float* bias;
  float* out;
  std::byte* rounded;  // shared by all threads
};

/// A product in two stages, each cut into independent tasks: rounding the rows, and multiplying.
class WeightOnlyGemm {
 public:
  /// The result must not be empty.
  WeightOnlyGemm(Isa isa, ByteDot dot, const WeightOnlyShape& shape, int threads);

  int64_t rows_to_round() const { return rounds_ ? shape_.rows : 0; }
  int64_t rounded_bytes() const;
  void round(const WeightOnlyData& data, int64_t begin, int64_t end) const;

  int64_t task_count() const { return row_blocks_ * column_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;
  void run(const WeightOnlyData& data, int64_t task, std::byte* scratch) const;

 private:
  bool decodes() const;
  bool splits_planes() const;
  ActivationBlock* blocks_of(const WeightOnlyData& data, int64_t row) const;
  uint8_t* codes_of(const WeightOnlyData& data, int64_t row) const;
  void multiply_decoded(const FewBitPanelProduct& product, const float* a, std::byte* scratch) const;

  Isa isa_;
  ByteDot dot_;
  const FewBitPanelKernels* kernels_;
  WeightOnlyShape shape_;
  bool rounds_;
  int64_t panels_;
  int64_t block_rows_;
  int64_t row_blocks_;
  int64_t column_groups_;
};

}  // namespace lissom
