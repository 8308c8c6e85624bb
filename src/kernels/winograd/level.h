// How loud the pixels of a tile are, which tells whether Winograd's method may take it.
#pragma once

#include <cstdint>

namespace lissom {

/// The bits of a float's magnitude. They order as magnitudes do, with NaN above infinity.
///
/// A pixel's level is the highest of its channels, each multiplied by its gain: the largest weight that it
/// meets.
using Level = int32_t;

/// What doubling a normal number adds to its level.
inline constexpr Level octave = 1 << 23;

/// The level of 2^exponent.
constexpr Level level_of_power(int exponent) { return (127 + exponent) * octave; }

struct TileLevels {
  Level peak;
  /// The lowest among a few pixels, of which each output reads at least one.
  Level floor;
};

/// Taps are [tap_count][count]: each of `count` pairs of an input and an output channel has some.
struct WinogradLevelKernels {
  /// `gains` is readable up to whole vectors.
  Level (*of_pixel)(const float* pixel, const float* gains, int64_t count);
  /// Gives the level of each pair's largest tap. Lists the taps that the transformed filters do not preserve,
  /// and returns their number: those so small beside the largest that its rounding would show, but for zeros,
  /// and all of a pair that passes `highest_tap_level`.
  int64_t (*survey_taps)(Level* peaks, uint32_t* lost, const float* taps, int64_t tap_count, int64_t count);
  /// Makes zeros of the restored taps that are small beside the largest of their pair. Each was zero, or is
  /// lost.
  void (*clear_small_taps)(float* taps, int64_t tap_count, int64_t count);
};

/// Higher taps could overflow in the transforms.
inline constexpr Level highest_tap_level = level_of_power(100);

}  // namespace lissom
