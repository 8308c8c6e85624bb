#include "kernels/gemm/row_layout.h"

#include <algorithm>

namespace lissom {
namespace {

bool has_padding(const GemmShape& shape) {
  return std::ranges::any_of(shape.taps, [&](const Tap& tap) {
    for (size_t axis = 0; axis < shape.grid.size(); ++axis) {
      if (tap.begin[axis] > 0 || tap.end[axis] < shape.grid[axis]) return true;
    }
    return false;
  });
}

bool is_evenly_spaced(const GemmShape& shape) {
  bool is_even = shape.taps.size() == 1 && shape.taps[0].offset == 0;
  for (int64_t axis = 3, span = 1; axis >= 0; span *= shape.grid[axis--])
    is_even &= shape.grid[axis] == 1 || shape.a_steps[axis] == span * shape.a_steps[3];
  return is_even;
}

void find_leading_taps(SmallVector<int64_t, 2>& offsets, const GemmShape& shape) {
  if (shape.taps.empty() || shape.a_steps[3] > 4 * shape.groups * shape.depth) return;
  const int64_t furthest = std::ranges::max_element(shape.taps, {}, &Tap::offset)->offset;
  offsets.push_back(furthest);
  // A window that moves down by two lines of the image also enters the line before its last.
  const int64_t half_line = shape.grid[3] * shape.a_steps[3] / 2;
  const auto earlier = std::find_if(shape.taps.rbegin(), shape.taps.rend(),
                                    [&](const Tap& tap) { return furthest - tap.offset > half_line; });
  if (earlier != shape.taps.rend() && furthest - earlier->offset < shape.a_steps[2])
    offsets.push_back(earlier->offset);
}

void find_runs(std::vector<TapRun>& runs, const GemmShape& shape) {
  for (size_t i = 0; i < shape.taps.size(); ++i) {
    const Tap &tap = shape.taps[i], &before = shape.taps[i - (i > 0)];
    const bool follows = i > 0 && tap.offset == before.offset + shape.depth &&
                         tap.begin[3] <= before.begin[3] && tap.end[3] <= before.end[3] &&
                         std::equal(&tap.begin[1], &tap.begin[3], &before.begin[1]) &&
                         std::equal(&tap.end[1], &tap.end[3], &before.end[1]);
    TapRun& run = follows ? runs.back() : runs.emplace_back(TapRun{i, 0, 0, INT64_MAX});
    run = {run.first, run.count + 1, std::max(run.begin, tap.begin[3]), std::min(run.end, tap.end[3])};
  }
}

}  // namespace

RowLayout::RowLayout(const GemmShape& shape, bool reads_in_place) {
  const bool is_padded = has_padding(shape);
  is_even = !is_padded && is_evenly_spaced(shape);
  if (reads_in_place) {
    if (is_padded) padding.resize(shape.groups * shape.depth);
    find_leading_taps(leading_offsets, shape);
  } else if (!is_even) {
    find_runs(runs, shape);
  }
}

}  // namespace lissom
