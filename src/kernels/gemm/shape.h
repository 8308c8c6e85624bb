// What a GEMM computes: its shape, which is known at bind, and its data, which each run gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/row_grid.h"
#include "kernels/gemm/weight_only/format.h"
#include "lissom/small_vector.h"

namespace lissom {

struct GemmBlock;
struct GemmPanel;
struct Int8Quantization;

/// An axis along which a GEMM repeats with other operands. Strides are in elements.
struct BatchAxis {
  int64_t count;
  int64_t a_stride;
  int64_t b_bytes;  // from one matrix to the next
  int64_t out_stride;
  int64_t column_stride = 0;  // of the vectors in GemmData::epilogue
  int64_t residual_stride = 0;
};

/// Each position of a grid gives one row of the result: the rows of A at its taps, side by side, times B.
/// The elements of a row are consecutive in A, in the result and in the residual. Steps are in elements.
/// Each family's `gemm.h` says which of these shapes its micro-kernels take.
struct GemmShape {
  GridVector grid = {1, 1, 1, 1};
  int64_t depth = 0;  // of one tap
  int64_t columns = 0;
  /// GEMMs of this depth and these columns that lie side by side in the rows, each with its own packed B.
  int64_t groups = 1;
  std::vector<Tap> taps = {Tap{}};
  GridVector a_steps = {};
  GridVector out_steps = {};
  GridVector residual_steps = {};
  SmallVector<BatchAxis, 2> batch;
  /// The bytes in an element of the result and of the residual.
  int64_t result_size = 4;

  /// If not, B has these strides and one tap, and is packed slice by slice as it is needed.
  bool b_is_packed = true;
  int64_t b_row_stride = 0;
  int64_t b_column_stride = 0;

  /// For WeightFormat::blockwise.
  WeightOnlyFormat format = {};
  /// Whether a micro-kernel may quantise f32 activations to 8 bits.
  bool may_quantize_a = false;
  /// Null, or what the float family calls for a panel, to leave out the taps that lie in the padding.
  void (*multiply_inside)(const GemmBlock&, const GemmPanel&) = nullptr;

  /// Of dense matrices.
  static GemmShape of_matrices(int64_t rows, int64_t depth, int64_t columns);

  int64_t rows() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
  /// The length of each sum.
  int64_t terms() const { return depth * static_cast<int64_t>(taps.size()); }
  /// The rows of B as it is stored, where blockwise weights share 32-bit words.
  int64_t b_rows() const { return format.bits > 0 ? format.words() : terms(); }
  int64_t batch_count() const;
  /// Multiplications and additions.
  double operations() const;
};

struct GemmData {
  const void* a;
  const void* b;
  void* out;
  const void* residual = nullptr;
  /// For f32 activations.
  Epilogue epilogue;
  /// For 8-bit activations.
  const Int8Quantization* quantization = nullptr;
  /// For WeightFormat::blockwise: see WeightOnlyPanel.
  const void* block_scales = nullptr;
  const void* block_zero_points = nullptr;

  /// Aligned memory of GemmPlan::shared_bytes, for all threads.
  std::byte* shared = nullptr;
  /// Whether to read B from its end, where the last GEMM with it has left it in cache.
  bool backward = false;
};

}  // namespace lissom
