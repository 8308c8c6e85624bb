#include "kernels/misc/row_products.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

template <bool distances>
void row_products(const RowProducts& given) {
  constexpr int height = LISSOM_FALLBACK ? 2 : 4, width = 2 * lanes;
  const RowProducts all = given;
  for (int64_t panel = 0; panel < all.panel_count; ++panel) {
    for (int64_t first = 0; first < all.rows; first += height) {
      // A short last tile repeats its last row.
      const auto row = [&](int r) { return lesser(first + r, all.rows - 1); };
      const float* vectors = all.panels + panel * all.length * width;
      Floats sums[2 * height];
      LISSOM_UNROLL
      for (Floats& sum : sums) sum = Floats{};
      for (int64_t k = 0; k < all.length; ++k, vectors += width) {
        LISSOM_UNROLL
        for (int i = 0; i < 2 * height; ++i) {
          const Floats a = splat(all.features[row(i / 2) * all.length + k]),
                       b = load(vectors + i % 2 * lanes);
          sums[i] = distances ? fma(a - b, a - b, sums[i]) : fma(a, b, sums[i]);
        }
      }
      LISSOM_UNROLL
      for (int i = 0; i < 2 * height; ++i) {
        store(all.results + (row(i / 2) * all.panel_count + panel) * width + i % 2 * lanes,
              fma(sums[i], splat(all.scale), splat(all.shift)));
      }
    }
  }
}

void raise_to_power(float* values, int64_t count, int exponent) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats base = load(values + i);
    Floats power = base;
    for (int factors = 1; factors < exponent; ++factors) power *= base;
    store(values + i, power);
  }
}

double weighted_sum(const float* values, const float* weights, int64_t count) {
  using Wide = double __attribute__((vector_size(4 * lanes)));
  constexpr int half = lanes / 2;
  Wide sums[2] = {};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    LISSOM_UNROLL
    for (int part = 0; part < 2; ++part) {
      Wide a{}, b{};
      LISSOM_UNROLL
      for (int j = 0; j < half; ++j) a[j] = values[i + part * half + j], b[j] = weights[i + part * half + j];
      sums[part] += a * b;
    }
  }
  const Wide both = sums[0] + sums[1];
  double total = 0;
  for (int j = 0; j < half; ++j) total += both[j];
  for (; i < count; ++i) total += static_cast<double>(values[i]) * weights[i];
  return total;
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const RowProductKernels& compiled_kernels<RowProductKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr RowProductKernels table = {2 * lanes, row_products<false>, row_products<true>,
                                              raise_to_power, weighted_sum};
  return table;
}

}  // namespace lissom
