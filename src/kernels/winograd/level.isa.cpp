#include "kernels/winograd/level.h"

#include "kernels/simd/dispatch.h"
#include "kernels/winograd/meter.h"

namespace lissom::LISSOM_ISA {
namespace {

/// A restored tap is off by a few units in the last place of the largest one. This far below that, it keeps
/// five digits.
constexpr Level preserved_range = 5 * octave;

Level of_pixel(const float* pixel, const float* gains, int64_t count) {
  Ints highest{};
  for (int64_t i = 0; i < count; i += lanes)
    highest = higher(highest, amplified(levels_of(load_up_to(pixel + i, count - i)), load(gains + i)));
  return highest_of(highest);
}

/// For one vector of pairs, of which `rest` or more exist.
Ints largest_taps(const float* taps, int64_t tap_count, int64_t stride, int64_t rest) {
  Ints peaks{};
  for (int64_t tap = 0; tap < tap_count; ++tap)
    peaks = higher(peaks, levels_of(load_up_to(taps + tap * stride, rest)));
  return peaks;
}

int64_t survey_taps(Level* peaks, uint32_t* lost, const float* taps, int64_t tap_count, int64_t count) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; i += lanes) {
    const Ints largest = largest_taps(taps + i, tap_count, count, count - i);
    const int64_t pairs = lesser<int64_t>(count - i, lanes);
    for (int lane = 0; lane < pairs; ++lane) peaks[i + lane] = largest[lane];
    for (int64_t at = i; at < tap_count * count; at += count) {
      const Ints levels = levels_of(load_up_to(taps + at, pairs));
      const Ints is_lost =
          ((levels > 0) & (levels < largest - preserved_range)) | (largest > highest_tap_level);
      if (!any(is_lost)) continue;
      for (int lane = 0; lane < pairs; ++lane) {
        lost[found] = static_cast<uint32_t>(at + lane);
        found -= is_lost[lane];
      }
    }
  }
  return found;
}

void clear_small_taps(float* taps, int64_t tap_count, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Ints least = largest_taps(taps + i, tap_count, count, count - i) - (preserved_range + octave);
    for (int64_t at = i; at < tap_count * count; at += count) {
      const Floats tap = load_up_to(taps + at, count - i);
      store_up_to(taps + at, select(levels_of(tap) < least, Floats{}, tap), count - i);
    }
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const WinogradLevelKernels& compiled_kernels<WinogradLevelKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr WinogradLevelKernels table = {of_pixel, survey_taps, clear_small_taps};
  return table;
}

}  // namespace lissom
