// The one exact 8-bit product behind the quantised matrix products and convolutions. Sums wrap at 32 bits.
#pragma once

#include <vector>

#include "kernels/integer_panel.h"
#include "kernels/row_grid.h"
#include "kernels/vector_operation.h"

namespace lissom {

int64_t packed_integer_bytes(Isa isa, int64_t depth, int64_t columns);

/// Packs a matrix as consecutive panels, into memory aligned to 64 bytes.
void pack_integers(Isa isa, std::byte* packed, const ByteMatrix& source, int64_t depth, int64_t columns);

/// As ProductShape, with all strides and the taps' offsets in elements. Padding counts as A's zero.
struct IntegerProductShape {
  GridVector grid = {1, 1, 1, 1};
  int64_t depth = 0;  // of one tap
  int64_t columns = 0;
  std::vector<Tap> taps = {Tap{}};
  GridVector a_steps = {};
  int64_t out_stride = 0;  // from one position to the next

  /// The product repeats with these steps, and with further rows and columns of the zeros, scales and biases.
  int64_t repeats = 1;
  int64_t a_repeat = 0;
  int64_t out_repeat = 0;
  bool repeats_b = false;  // whether each has its own packed matrix

  int64_t rows() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
  int64_t terms() const { return depth * static_cast<int64_t>(taps.size()); }
  double operations() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct IntegerProductData {
  const uint8_t* a;
  bool a_is_signed = false;
  Spread<uint8_t> row_zeros;  // in A's type
  Spread<float> row_scales;
  const std::byte* b;
  IntegerFinish finish;
  void* out;
  // For a result in f32.
  const float* residual = nullptr;
  UnaryOperation activation;
};

/// A product cut into independent tasks.
class IntegerProduct {
 public:
  /// The result must not be empty.
  IntegerProduct(Isa isa, ByteDot dot, IntegerProductShape shape, int threads);

  int64_t task_count() const { return shape_.repeats * row_blocks_ * column_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;
  void run(const IntegerProductData& data, int64_t task, std::byte* scratch) const;

 private:
  void describe_rows(RowTerms* terms, const IntegerProductData& data, int64_t first, int64_t rows) const;
  void gather_rows(uint8_t* target, const uint8_t* a, bool is_signed, const RowTerms* terms, int64_t first,
                   int64_t rows) const;

  Isa isa_;
  ByteDot dot_;
  const IntegerPanelKernels* kernels_;
  IntegerProductShape shape_;
  int64_t row_bytes_;
  int64_t panel_bytes_;
  int64_t panels_;
  int64_t block_rows_;
  int64_t row_blocks_;
  int64_t column_groups_ = 1;
  bool has_plain_rows_;  // they are whole quads, and lie a_steps[3] apart
};

}  // namespace lissom
