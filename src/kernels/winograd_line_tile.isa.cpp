#include "kernels/winograd_line_tile.h"

#include "kernels/dispatch.h"
#include "kernels/winograd_store.h"

namespace lissom::LISSOM_ISA {
namespace {

/// The polynomials are evaluated at 0, at plus and minus each of these, and at infinity. The other two
/// pairs are the roots of x^4 - sum x^2 + product.
struct Pair {
  float point, sum, product;
};
constexpr Pair pairs[3] = {{1, 4.25F, 1}, {2, 1.25F, 0.25F}, {0.5F, 5, 4}};

void transform_filters(float* points, int64_t stride, const float* taps, int64_t tap_count, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats g[line_tile_taps] = {};
    for (int tap = 0; tap < tap_count; ++tap) g[tap] = load_up_to(taps + tap * count + i, count - i);
    float* next = points + i;
    store_up_to(next, -g[0], count - i);
    for (const Pair& pair : pairs) {
      const float square = pair.point * pair.point;
      const float divisor = 2 * square * ((square - pair.sum) * square + pair.product);
      const Floats even = (g[4] * square + g[2]) * square + g[0], odd = (g[3] * square + g[1]) * pair.point;
      store_up_to(next += stride, (even + odd) * (1 / divisor), count - i);
      store_up_to(next += stride, (even - odd) * (1 / divisor), count - i);
    }
    store_up_to(next + stride, g[4], count - i);
  }
}

void transform_input(float* points, int64_t stride, const float* const* pixels, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats d[line_tile_points];
    LISSOM_UNROLL
    for (int x = 0; x < line_tile_points; ++x) d[x] = load_up_to(pixels[x] + i, count - i);
    float* next = points + i;
    store(next, fma(splat(5.25F), d[2] - d[4], d[6] - d[0]));
    LISSOM_UNROLL
    for (const Pair& pair : pairs) {
      const Floats even = fma(splat(pair.product), d[2], fma(splat(-pair.sum), d[4], d[6]));
      const Floats odd = fma(splat(pair.product), d[1], fma(splat(-pair.sum), d[3], d[5]));
      store(next += stride, fma(splat(pair.point), odd, even));
      store(next += stride, fma(splat(-pair.point), odd, even));
    }
    store(next + stride, fma(splat(5.25F), d[3] - d[5], d[7] - d[1]));
  }
}

void transform_output(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                      int64_t count, const Epilogue& epilogue) {
  for (int64_t i = 0; i < count; i += lanes) {
    const float* next = points + i;
    Floats y[winograd_outputs] = {load(next), {}, {}, load(next + (line_tile_points - 1) * stride)};
    LISSOM_UNROLL
    for (const Pair& pair : pairs) {
      const Floats plus = load(next += stride), minus = load(next += stride);
      y[0] += plus + minus;
      y[1] = fma(splat(pair.point), plus - minus, y[1]);
      y[2] = fma(splat(pair.point * pair.point), plus + minus, y[2]);
      y[3] = fma(splat(pair.point * pair.point * pair.point), plus - minus, y[3]);
    }
    const WinogradStore finish(epilogue, first + i, count - i);
    LISSOM_UNROLL
    for (int x = 0; x < winograd_outputs; ++x) finish(target, x, y[x]);
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const WinogradLineKernels& compiled_kernels<WinogradLineKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr WinogradLineKernels table = {transform_filters, transform_input, transform_output};
  return table;
}

}  // namespace lissom
