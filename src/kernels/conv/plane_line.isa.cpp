#include "kernels/conv/plane_line.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/gather.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

static_assert(lanes <= plane_line_slack);

void pool(const PlaneLine& given) {
  const PlaneLine line = given;
  const auto join = [&](Floats a, Floats b) { return line.divisors ? a + b : maximum(a, b); };
  int64_t x = 0;
  for (; x + 2 * lanes <= line.width; x += 2 * lanes) {
    Floats left = load(line.rows[0] + x), right = load(line.rows[0] + x + lanes);
    for (int64_t row = 1; row < line.row_count; ++row) {
      left = join(left, load(line.rows[row] + x));
      right = join(right, load(line.rows[row] + x + lanes));
    }
    store(line.columns + line.pad_begin + x, left);
    store(line.columns + line.pad_begin + x + lanes, right);
  }
  for (; x < line.width; x += lanes) {
    const int64_t count = lesser<int64_t>(line.width - x, lanes);
    Floats total = load_partial(line.rows[0] + x, count);
    for (int64_t row = 1; row < line.row_count; ++row)
      total = join(total, load_partial(line.rows[row] + x, count));
    store_partial(line.columns + line.pad_begin + x, total, count);
  }

  const Ints offsets = spaced_offsets(lanes, line.stride);
  for (x = 0; x < line.pixels; x += lanes) {
    Floats total = splat(line.divisors ? 0 : -infinity);
    for (int64_t tap = 0; tap < line.kernel; ++tap) {
      const float* at = line.columns + x * line.stride + tap * line.dilation;
      total = join(total, line.stride == 1 ? load(at) : gather(at, offsets));
    }
    if (line.divisors) total /= line.divisor * load(line.divisors + x);
    store_up_to(line.out + x, total, line.pixels - x);
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const PlaneLineKernels& compiled_kernels<PlaneLineKernels, Isa::LISSOM_ISA>() {
  static constexpr PlaneLineKernels table = {.pool = LISSOM_ISA::pool};
  return table;
}

}  // namespace lissom
