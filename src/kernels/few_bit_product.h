// The product of f32 rows by weights of 2, 4 or 8 bits.
#pragma once

#include <cstddef>

#include "kernels/few_bit_panel.h"

namespace lissom {

/// The bytes that `length` 32-bit items for each column take in panels.
int64_t packed_items_bytes(Isa isa, int64_t columns, int64_t length);
/// From [columns][length] at any alignment. For codes, scales and zeros alike.
void pack_items(Isa isa, void* packed, const void* source, int64_t columns, int64_t length);

struct FewBitShape {
  FewBitFormat format;
  int64_t rows;
  int64_t columns;
  /// Whether each block of activations may be rounded to 8 bits.
  bool may_round;

  double flops() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct FewBitData {
  const float* a;  // [rows][depth]
  FewBitWeights b;
  const float* bias;
  float* out;
  std::byte* rounded;  // shared by all threads
};

/// A product in two stages, each cut into independent tasks: rounding the rows, and multiplying.
class FewBitProduct {
 public:
  /// The result must not be empty.
  FewBitProduct(Isa isa, ByteDot dot, const FewBitShape& shape, int threads);

  int64_t rows_to_round() const { return rounds_ ? shape_.rows : 0; }
  int64_t rounded_bytes() const;
  void round(const FewBitData& data, int64_t begin, int64_t end) const;

  int64_t task_count() const { return row_blocks_ * column_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;
  void run(const FewBitData& data, int64_t task, std::byte* scratch) const;

 private:
  bool decodes() const;
  bool splits_planes() const;
  ActivationBlock* blocks_of(const FewBitData& data, int64_t row) const;
  uint8_t* codes_of(const FewBitData& data, int64_t row) const;
  void multiply_decoded(const FewBitPanelProduct& product, const float* a, std::byte* scratch) const;

  Isa isa_;
  ByteDot dot_;
  const FewBitPanelKernels* kernels_;
  FewBitShape shape_;
  bool rounds_;
  int64_t panels_;
  int64_t block_rows_;
  int64_t row_blocks_;
  int64_t column_groups_;
};

}  // namespace lissom
