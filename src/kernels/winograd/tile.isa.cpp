#include "kernels/winograd/tile.h"

#include "kernels/simd/dispatch.h"
#include "kernels/winograd/meter.h"
#include "kernels/winograd/store.h"

namespace lissom::LISSOM_ISA {
namespace {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These round several times less than the
// textbook's 1 and 2, and their powers are exact in a float.
constexpr float a = 0.625F, b = 1.5F;
constexpr float a2 = a * a, b2 = b * b;
constexpr float at_a = 1 / (2 * a2 * (a2 - b2)), at_b = 1 / (2 * b2 * (b2 - a2));

constexpr int inputs = winograd_inputs, outputs = winograd_outputs;

LISSOM_INLINE void filter_line(Floats (&u)[inputs], Floats g0, Floats g1, Floats g2) {
  const Floats even_a = fma(splat(a2), g2, g0), even_b = fma(splat(b2), g2, g0);
  u[0] = g0 * (1 / (a2 * b2));
  u[1] = fma(splat(a), g1, even_a) * at_a;
  u[2] = fma(splat(-a), g1, even_a) * at_a;
  u[3] = fma(splat(b), g1, even_b) * at_b;
  u[4] = fma(splat(-b), g1, even_b) * at_b;
  u[5] = g2;
}

LISSOM_INLINE void restore_line(Floats (&g)[3], Floats u0, Floats u3, Floats u4, Floats u5) {
  g[0] = u0 * (a2 * b2);
  g[1] = (u3 - u4) * (1 / (2 * b * at_b));
  g[2] = u5;
}

LISSOM_INLINE void input_line(Floats (&v)[inputs], const Floats (&d)[inputs]) {
  const Floats even_a = fma(splat(-b2), d[2], d[4]), odd_a = fma(splat(-b2), d[1], d[3]);
  const Floats even_b = fma(splat(-a2), d[2], d[4]), odd_b = fma(splat(-a2), d[1], d[3]);
  v[0] = fma(splat(-a2), fma(splat(-b2), d[0], d[2]), even_a);
  v[1] = fma(splat(a), odd_a, even_a);
  v[2] = fma(splat(-a), odd_a, even_a);
  v[3] = fma(splat(b), odd_b, even_b);
  v[4] = fma(splat(-b), odd_b, even_b);
  v[5] = fma(splat(-a2), odd_a, fma(splat(-b2), d[3], d[5]));
}

LISSOM_INLINE void output_line(Floats (&y)[outputs], const Floats (&m)[inputs]) {
  const Floats even_a = m[1] + m[2], odd_a = m[1] - m[2];
  const Floats even_b = m[3] + m[4], odd_b = m[3] - m[4];
  y[0] = m[0] + even_a + even_b;
  y[1] = fma(splat(a), odd_a, odd_b * b);
  y[2] = fma(splat(a2), even_a, even_b * b2);
  y[3] = fma(splat(a * a2), odd_a, fma(splat(b * b2), odd_b, m[5]));
}

void transform_filters(float* points, int64_t stride, const float* taps, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats columns[3][inputs];
    for (int x = 0; x < 3; ++x) {
      const float* top = taps + x * count + i;
      filter_line(columns[x], load_up_to(top, count - i), load_up_to(top + 3 * count, count - i),
                  load_up_to(top + 6 * count, count - i));
    }
    for (int y = 0; y < inputs; ++y) {
      Floats row[inputs];
      filter_line(row, columns[0][y], columns[1][y], columns[2][y]);
      for (int x = 0; x < inputs; ++x) store_up_to(points + (y * inputs + x) * stride + i, row[x], count - i);
    }
  }
}

void restore_filters(float* taps, const float* points, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats rows[inputs][3];
    for (int y = 0; y < inputs; y += y == 0 ? 3 : 1) {
      const auto at = [&](int x) { return load_up_to(points + (y * inputs + x) * count + i, count - i); };
      restore_line(rows[y], at(0), at(3), at(4), at(5));
    }
    for (int x = 0; x < 3; ++x) {
      Floats column[3];
      restore_line(column, rows[0][x], rows[3][x], rows[4][x], rows[5][x]);
      for (int y = 0; y < 3; ++y) store_up_to(taps + (y * 3 + x) * count + i, column[y], count - i);
    }
  }
}

/// The highest levels so far in each lane: of a tile, and of the four pixels at its centre.
struct Meter {
  Ints peak = {};
  Ints centre[4] = {};
};

/// One vector of channels. It stores whole vectors, for which the caller leaves room.
template <bool whole>
LISSOM_INLINE void transform_input_vector(float* points, int64_t stride, const float* const* pixels,
                                          int64_t first, int64_t count, Floats gains, Meter& meter) {
  const auto read = [&](const float* pixel) {
    return whole ? load(pixel + first) : load_partial(pixel + first, count);
  };
  LISSOM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Ints levels = levels_of(read(pixels[(2 + i / 2) * inputs + 2 + i % 2]));
    meter.centre[i] = higher(meter.centre[i], amplified(levels, gains));
  }
  Ints peak{};
  Floats rows[inputs][inputs];
  for (int y = 0; y < inputs; ++y, pixels += inputs) {
    Floats line[inputs];
    LISSOM_UNROLL
    for (int x = 0; x < inputs; ++x) {
      line[x] = read(pixels[x]);
      peak = higher(peak, levels_of(line[x]));
    }
    input_line(rows[y], line);
  }
  meter.peak = higher(meter.peak, amplified(peak, gains));
  for (int x = 0; x < inputs; ++x) {
    Floats line[inputs], column[inputs];
    LISSOM_UNROLL
    for (int y = 0; y < inputs; ++y) line[y] = rows[y][x];
    input_line(column, line);
    LISSOM_UNROLL
    for (int y = 0; y < inputs; ++y) store(points + (y * inputs + x) * stride + first, column[y]);
  }
}

TileLevels transform_input(float* points, int64_t stride, const float* const* pixels, const float* gains,
                           int64_t count) {
  Meter meter;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    transform_input_vector<true>(points, stride, pixels, i, lanes, load(gains + i), meter);
  if (i < count) transform_input_vector<false>(points, stride, pixels, i, count - i, load(gains + i), meter);
  const Ints centre = highest_of_each(meter.centre[0], meter.centre[1], meter.centre[2], meter.centre[3]);
  return {highest_of(meter.peak),
          lesser(lesser<Level>(centre[0], centre[1]), lesser<Level>(centre[2], centre[3]))};
}

void transform_output(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                      int64_t count, const Epilogue& epilogue) {
  for (int64_t i = 0; i < count; i += lanes) {
    Floats columns[inputs][outputs];
    for (int x = 0; x < inputs; ++x) {
      Floats line[inputs];
      LISSOM_UNROLL
      for (int y = 0; y < inputs; ++y) line[y] = load(points + (y * inputs + x) * stride + i);
      output_line(columns[x], line);
    }
    const WinogradStore store_row(epilogue, first + i, count - i);
    for (int y = 0; y < outputs; ++y) {
      Floats line[inputs], row[outputs];
      LISSOM_UNROLL
      for (int x = 0; x < inputs; ++x) line[x] = columns[x][y];
      output_line(row, line);
      store_row(target, y * outputs, row);
    }
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const WinogradKernels& compiled_kernels<WinogradKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr WinogradKernels table = {transform_filters, restore_filters, transform_input,
                                            transform_output};
  return table;
}

}  // namespace lissom
