// The tiles that Winograd's method must not take, and their direct computation.
//
// The method mixes all the inputs of a tile into each of its outputs, and relies on those from outside the
// receptive field to cancel. An infinity or NaN never does, and an outlier leaves its rounding error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/gemm/float/gemm.h"
#include "kernels/winograd/filters.h"
#include "kernels/winograd/level.h"
#include "kernels/winograd/shape.h"

namespace lissom {

struct WinogradData {
  const float* a;
  const float* b;  // see WinogradFilters
  float* out;
  const float* residual = nullptr;
  Epilogue epilogue;
};

/// The outputs of a tile that lie inside the image. Its columns are a dilation apart.
struct OutputTile {
  int64_t n, y, x;
  int64_t rows, columns;
};

class WinogradFallback {
 public:
  /// The filters have `filter_rows` rows of taps. `lost_taps` are those that packing them gave.
  WinogradFallback(Isa isa, const WinogradShape& shape, int64_t filter_rows, const LostTap* lost_taps);

  /// A quick test that nearly all ordinary tiles pass. The others are for `is_needed` to judge.
  static bool is_even(TileLevels levels) {
    return levels.peak <= highest_level && levels.floor >= levels.peak - range;
  }

  /// Whether the tile's peak could overflow, or drowns one of its pixels or a receptive field that is silent.
  /// Zeros in a field that has other pixels do not count, so padding is ordinary.
  bool is_needed(const WinogradData& data, const OutputTile& tile, Level peak) const;

  /// What `run` needs: a multiple of 64.
  int64_t scratch_bytes() const;

  /// Computes the channels from `begin`, the start of a panel, up to `end`. `restore` transforms a panel's
  /// filters back into [taps][size].
  void run(const WinogradData& data, std::span<const OutputTile> tiles, int64_t begin, int64_t end,
           FunctionRef<void(float* taps, int64_t column, int64_t size)> restore, std::byte* scratch) const;

  /// A pixel of padding.
  const float* zeros() const { return zeros_.data(); }

 private:
  /// How far a peak may lie above a pixel. It then adds about 1e-5 of an output's size to its error.
  static constexpr Level range = 6 * octave;
  static constexpr Level highest_level = level_of_power(64);

  /// What a tile's first output reads with the tap in that row and column, which may lie beyond the filter.
  const float* input_at(const WinogradData& data, const OutputTile& tile, int64_t row, int64_t column) const;
  int64_t panel_bytes() const;
  void multiply(const WinogradData& data, const OutputTile& tile, PanelGemm gemm, Address* table) const;

  Isa isa_;
  WinogradShape shape_;
  int64_t filter_rows_, filter_columns_;
  const LostTap* lost_taps_;
  std::vector<float> zeros_;
};

}  // namespace lissom
