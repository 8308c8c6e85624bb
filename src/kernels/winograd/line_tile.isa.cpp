#include "kernels/winograd/line_tile.h"

#include "kernels/simd/dispatch.h"
#include "kernels/winograd/meter.h"
#include "kernels/winograd/store.h"

namespace lissom::LISSOM_ISA {
namespace {

/// A point and its negative. The other two pairs are the roots of x^4 - sum x^2 + product.
struct Pair {
  /// Of the filters' values at the pair.
  constexpr float divisor() const {
    const float square = point * point;
    return 2 * square * ((square - sum) * square + product);
  }

  float point, sum, product;
};

/// The polynomials are evaluated at 0, at three pairs, and at infinity.
struct Points {
  constexpr Points(float a, float b, float c)
      : pairs{{a, b * b + c * c, b * b * c * c},
              {b, a * a + c * c, a * a * c * c},
              {c, a * a + b * b, a * a * b * b}},
        fourth(a * a + pairs[0].sum),
        second(a * a * pairs[0].sum + pairs[0].product),
        constant(a * a * pairs[0].product) {}

  Pair pairs[3];
  float fourth, second, constant;  // all the pairs are the roots of x^6 - fourth x^4 + second x^2 - constant
};

/// These round least, with and without the point at infinity, and their products are exact in a float.
LISSOM_INLINE Points points_for(int64_t point_count) {
  constexpr Points all(1, 2, 0.5F), finite(1.125F, 2.75F, 0.625F);
  return point_count == line_tile_points ? all : finite;
}

void transform_filters(float* points, int64_t stride, int64_t point_count, const float* taps,
                       int64_t tap_stride, int64_t tap_count, int64_t outputs, int64_t count) {
  const Points at = points_for(point_count);
  for (int64_t i = 0; i < count; i += lanes) {
    Floats g[line_tile_taps(4)] = {};
    for (int tap = 0; tap < tap_count; ++tap) g[tap] = load_up_to(taps + tap * tap_stride + i, count - i);
    float* next = points + i;
    store_up_to(next, g[0] * (-1 / at.constant), count - i);
    for (const Pair& pair : at.pairs) {
      const float square = pair.point * pair.point, divisor = pair.divisor();
      const Floats even = (g[4] * square + g[2]) * square + g[0], odd = (g[3] * square + g[1]) * pair.point;
      store_up_to(next += stride, (even + odd) * (1 / divisor), count - i);
      store_up_to(next += stride, (even - odd) * (1 / divisor), count - i);
    }
    if (point_count == line_tile_points)
      store_up_to(next + stride, g[line_tile_taps(outputs) - 1], count - i);
  }
}

void restore_filters(const float* points, int64_t stride, int64_t point_count, float* taps,
                     int64_t tap_stride, int64_t tap_count, int64_t count) {
  const Points at = points_for(point_count);
  const float near = at.pairs[0].point * at.pairs[0].point, far = at.pairs[1].point * at.pairs[1].point;
  for (int64_t i = 0; i < count; i += lanes) {
    const auto point = [&](int index) { return load_up_to(points + index * stride + i, count - i); };
    Floats g[line_tile_taps(4)] = {point(0) * -at.constant};
    // The first two pairs give g[1] + g[3] x^2 and g[2] + g[4] x^2 at two values of x.
    Floats odd[2], even[2];
    for (int k = 0; k < 2; ++k) {
      const float x = at.pairs[k].point, half = at.pairs[k].divisor() / 2;
      const Floats plus = point(1 + 2 * k), minus = point(2 + 2 * k);
      odd[k] = (plus - minus) * (half / x);
      even[k] = ((plus + minus) * half - g[0]) * (1 / (x * x));
    }
    if (tap_count > 3) g[3] = (odd[1] - odd[0]) * (1 / (far - near));
    if (tap_count > 4) g[4] = point(line_tile_points - 1);
    g[1] = odd[0] - g[3] * near;
    g[2] = even[0] - g[4] * near;
    for (int tap = 0; tap < tap_count; ++tap) store_up_to(taps + tap * tap_stride + i, g[tap], count - i);
  }
}

TileLevels transform_input(float* points, int64_t stride, int64_t point_count, const float* const* pixels,
                           const float* gains, int64_t count) {
  const Points at = points_for(point_count);
  Ints odd_pixels[3] = {}, others{};
  for (int64_t i = 0; i < count; i += lanes) {
    Floats d[line_tile_points];
    if (count - i >= lanes) {
      LISSOM_UNROLL
      for (int x = 0; x < line_tile_points; ++x) d[x] = load(pixels[x] + i);
    } else {
      LISSOM_UNROLL
      for (int x = 0; x < line_tile_points; ++x) d[x] = load_partial(pixels[x] + i, count - i);
    }
    const Floats gain = load(gains + i);
    LISSOM_UNROLL
    for (int k = 0; k < 3; ++k)
      odd_pixels[k] = higher(odd_pixels[k], amplified(levels_of(d[2 * k + 1]), gain));
    Ints rest = levels_of(d[line_tile_points - 1]);
    LISSOM_UNROLL
    for (int x = 0; x < line_tile_points; x += 2) rest = higher(rest, levels_of(d[x]));
    others = higher(others, amplified(rest, gain));

    float* next = points + i;
    const auto without_pairs = [&](const Floats* x) {
      return fma(splat(-at.constant), x[0], fma(splat(at.second), x[2], fma(splat(-at.fourth), x[4], x[6])));
    };
    store(next, without_pairs(d));
    LISSOM_UNROLL
    for (const Pair& pair : at.pairs) {
      const Floats even = fma(splat(pair.product), d[2], fma(splat(-pair.sum), d[4], d[6]));
      const Floats odd = fma(splat(pair.product), d[1], fma(splat(-pair.sum), d[3], d[5]));
      store(next += stride, fma(splat(pair.point), odd, even));
      store(next += stride, fma(splat(-pair.point), odd, even));
    }
    if (point_count == line_tile_points) store(next + stride, without_pairs(d + 1));
  }
  const Ints levels = highest_of_each(odd_pixels[0], odd_pixels[1], odd_pixels[2], others);
  return {greater(greater<Level>(levels[0], levels[1]), greater<Level>(levels[2], levels[3])),
          lesser<Level>(lesser<Level>(levels[0], levels[1]), levels[2])};
}

template <int outputs>
void transform_output_to(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                         int64_t point_count, int64_t count, const Epilogue& epilogue) {
  const Points at = points_for(point_count);
  for (int64_t i = 0; i < count; i += lanes) {
    const float* next = points + i;
    Floats y[outputs] = {load(next)};
    if (point_count == line_tile_points) y[outputs - 1] = load(next + (line_tile_points - 1) * stride);
    LISSOM_UNROLL
    for (const Pair& pair : at.pairs) {
      const Floats plus = load(next += stride), minus = load(next += stride);
      float power = 1;
      LISSOM_UNROLL
      for (int x = 0; x < outputs; ++x, power *= pair.point)
        y[x] = fma(splat(power), x % 2 == 0 ? plus + minus : plus - minus, y[x]);
    }
    WinogradStore(epilogue, first + i, count - i)(target, 0, y);
  }
}

void transform_output(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                      int64_t point_count, int64_t outputs, int64_t count, const Epilogue& epilogue) {
  (outputs == 4 ? transform_output_to<4> : transform_output_to<6>)(target, first, points, stride, point_count,
                                                                   count, epilogue);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const WinogradLineKernels& compiled_kernels<WinogradLineKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr WinogradLineKernels table = {transform_filters, restore_filters, transform_input,
                                                transform_output};
  return table;
}

}  // namespace lissom
