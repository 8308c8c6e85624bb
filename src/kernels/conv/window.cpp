#include "kernels/conv/window.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lissom {
namespace {

/// The least n >= 0 for which start + n * step reaches the bound.
int64_t steps_to_reach(int64_t bound, int64_t start, int64_t step) {
  return start >= bound ? 0 : ceil_div(bound - start, step);
}

}  // namespace

WindowAxis::Range WindowAxis::taps_within(int64_t position, int64_t low, int64_t high) const {
  const int64_t start = position * stride - pad_begin;
  return {std::min(steps_to_reach(low, start, dilation), kernel),
          std::min(steps_to_reach(high, start, dilation), kernel)};
}

int64_t WindowAxis::divisor(int64_t position, bool counts_padding) const {
  const Range taps =
      counts_padding ? taps_within(position, -pad_begin, input + pad_end) : taps_within(position, 0, input);
  return taps.end - taps.begin;
}

std::vector<Tap> window_taps(const GridWindow& window, const GridVector& strides) {
  std::vector<Tap> taps(window[0].kernel * window[1].kernel * window[2].kernel);
  for (size_t index = 0; index < taps.size(); ++index) {
    Tap& tap = taps[index];
    auto rest = static_cast<int64_t>(index);
    for (int axis = 3; axis > 0; --axis) {
      const WindowAxis& along = window[axis - 1];
      const int64_t start = rest % along.kernel * along.dilation - along.pad_begin;
      rest /= along.kernel;
      tap.offset = checked_add(tap.offset, checked_multiply(start, strides[axis]));
      tap.begin[axis] = steps_to_reach(0, start, along.stride);
      tap.end[axis] = steps_to_reach(along.input, start, along.stride);
    }
  }
  return taps;
}

GridVector window_steps(const GridWindow& window, const GridVector& strides) {
  GridVector steps = strides;
  for (int axis = 1; axis < 4; ++axis) steps[axis] = checked_multiply(steps[axis], window[axis - 1].stride);
  return steps;
}

}  // namespace lissom
