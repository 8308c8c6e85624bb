#include "kernels/reduce/extremes.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/gather.h"

namespace lissom::LISSOM_ISA {
namespace {

/// From this length on, vectors lie along a line whose elements are consecutive.
constexpr int64_t long_line = 64;

/// A NaN in `value` loses, and one in `best` stays.
LISSOM_INLINE Floats better(Floats value, Floats best) { return value > best ? value : best; }

/// Finds the extreme, and then the vector that holds it. The last vector overlaps the one before it.
int64_t search_along(const float* line, int64_t length, Ints flip, bool last) {
  if (line[0] != line[0]) return 0;
  const auto read = [&](int64_t at) { return from_bits(bits_of(load(line + at)) ^ flip); };
  const int64_t end = length - lanes;
  Floats even = splat(read(0)[0]), odd = even;
  for (int64_t i = 0; i < length; i += 2 * lanes) {
    even = better(read(lesser(i, end)), even);
    odd = better(read(lesser(i + lanes, end)), odd);
  }
  const float best = reduce_max(better(even, odd));
  int64_t at = last ? end : 0;
  while (at != (last ? 0 : end) && !any(read(at) == best))
    at = last ? greater<int64_t>(at - lanes, 0) : lesser(at + lanes, end);
  const float sign = last ? 1 : -1;
  const Floats ranks = select(read(at) == best, to_floats(lane_indices()) * sign, splat(1 - lanes));
  return at + static_cast<int64_t>(reduce_max(ranks) * sign);
}

void find_extremes(const ExtremeSearch& given) {
  const ExtremeSearch search = given;
  const auto* source = static_cast<const float*>(search.source);
  const Ints flip = splat_int(search.largest ? 0 : INT32_MIN), ties_win = splat_int(-search.last);
  if (search.step == 1 && search.length >= long_line) {
    for (int64_t line = 0; line < search.lines; ++line)
      search.positions[line] = search_along(source + line * search.length, search.length, flip, search.last);
    return;
  }
  // Each lane takes a line.
  const int64_t spacing = search.step == 1 ? search.length : 1;
  for (int64_t line = 0; line < search.lines; line += lanes) {
    const int64_t count = lesser<int64_t>(search.lines - line, lanes);
    const bool is_dense = spacing == 1 && count == lanes;
    const Ints offsets = spaced_offsets(count, spacing);
    Floats best{};
    Ints positions{};
    for (int32_t i = 0; i < search.length; ++i) {
      const float* at = source + line * spacing + i * search.step;
      const Floats value = from_bits(bits_of(is_dense ? load(at) : gather(at, offsets)) ^ flip);
      if (i == 0) best = value;
      const Ints wins = (value > best) | ((value == best) & ties_win);
      positions = (wins & i) | (~wins & positions);
      best = better(value, best);
    }
    for (int64_t i = 0; i < count; ++i) search.positions[line + i] = positions[i];
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const ExtremeKernels& compiled_kernels<ExtremeKernels, Isa::LISSOM_ISA>() {
  static constexpr ExtremeKernels table = {.floats = LISSOM_ISA::find_extremes};
  return table;
}

}  // namespace lissom
