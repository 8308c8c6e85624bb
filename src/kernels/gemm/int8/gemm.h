// The one exact 8-bit product behind the quantised matrix products and convolutions. Sums wrap at 32 bits.
#pragma once

#include <vector>

#include "kernels/gemm/int8/microkernel.h"
#include "kernels/gemm/row_grid.h"

namespace lissom {

/// The 8-bit kernels of one instruction set, and the form in which they take their weights.
class IntegerUnit {
 public:
  /// Of the active set.
  IntegerUnit();
  IntegerUnit(Isa set, ByteDot way);

  int64_t packed_bytes(int64_t depth, int64_t columns) const;
  /// Packs a matrix as consecutive panels, into memory aligned to 64 bytes.
  void pack(std::byte* packed, const ByteMatrix& source, int64_t depth, int64_t columns) const;

  /// A's zero as these kernels see it, from the stored one or null.
  int32_t zero_of(const uint8_t* stored, bool is_signed) const;
  /// Writes the tile as its finish says, and moves its result and its residual on to the next rows.
  void finish(IntegerTile& tile) const;

  Isa isa;
  ByteDot dot;
  const IntegerPanelKernels* panels;
  const IntegerDotKernels* dots;
};

/// Whether a zero of B in these columns is not 0 once packed, so that the sums of A's bytes matter.
bool has_column_zeros(const Int8Epilogue& finish, int64_t begin, int64_t end);

/// Whether a tap is inside the image somewhere on the line of a position.
inline bool crosses_line(const Tap& tap, const GridVector& position) {
  return position[1] >= tap.begin[1] && position[1] < tap.end[1] && position[2] >= tap.begin[2] &&
         position[2] < tap.end[2];
}

/// As GemmShape, with all strides and the taps' offsets in elements. Padding counts as A's zero.
struct Int8GemmShape {
  GridVector grid = {1, 1, 1, 1};
  int64_t depth = 0;  // of one tap
  int64_t columns = 0;
  std::vector<Tap> taps = {Tap{}};
  GridVector a_steps = {};
  int64_t out_stride = 0;  // from one position to the next
  int64_t residual_stride = 0;

  /// The product repeats with these steps, and with further rows and columns of the zeros, scales and biases.
  int64_t repeats = 1;
  int64_t a_repeat = 0;
  int64_t out_repeat = 0;
  int64_t residual_repeat = 0;
  bool repeats_b = false;  // whether each has its own packed matrix

  int64_t rows() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
  int64_t terms() const { return depth * static_cast<int64_t>(taps.size()); }
  double operations() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct Int8GemmData {
  const uint8_t* a;
  bool a_is_signed = false;
  Spread<uint8_t> row_zeros;  // in A's type; only one if there is padding
  Spread<float> row_scales;
  const std::byte* b;
  Int8Epilogue finish;
  void* out;
  const void* residual = nullptr;  // see IntegerTile

  /// Points a tile to its result and its residual, by offsets in elements.
  void place(IntegerTile& tile, int64_t out_offset, int64_t residual_offset) const;
};

/// A product cut into independent tasks.
class Int8Gemm {
 public:
  /// The result must not be empty.
  Int8Gemm(const IntegerUnit& unit, Int8GemmShape shape, int threads);

  int64_t task_count() const { return shape_.repeats * row_blocks_ * column_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;
  /// Runs the tasks from `begin` up to `end`.
  void run(const Int8GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  /// Taps that are neighbours in memory, and so make one copy where all of them exist.
  struct TapRun {
    size_t first, count;
    int64_t begin, end;  // along a line
  };

  void find_runs();
  void cut(int threads);
  void gather_line(uint8_t* target, const uint8_t* a, const GridVector& position, int64_t length, bool flips,
                   int padding) const;
  void gather_rows(uint8_t* target, const uint8_t* a, int64_t first, int64_t rows, bool flips,
                   int padding) const;
  void run_task(const Int8GemmData& data, int64_t task, std::byte* scratch) const;

  IntegerUnit unit_;
  Int8GemmShape shape_;
  std::vector<TapRun> runs_;
  int64_t row_bytes_;
  int64_t panel_bytes_;
  int64_t panels_;
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 0;
  int64_t column_groups_ = 1;
  bool has_even_rows_;  // they have one tap, without padding, and lie a_steps[3] apart
};

}  // namespace lissom
