#include "kernels/misc/row_products.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

template <bool distances>
void row_products(double* results, const float* vector, const float* rows, int64_t count, int64_t length) {
  for (int64_t row = 0; row < count; ++row, rows += length) {
    Floats sum{};
    const auto add = [&](int64_t first, int64_t some) __attribute__((always_inline)) {
      const Floats a = load_up_to(vector + first, some), b = load_up_to(rows + first, some);
      sum = distances ? fma(a - b, a - b, sum) : fma(a, b, sum);
    };
    int64_t first = 0;
    for (; first + lanes <= length; first += lanes) add(first, lanes);
    if (first < length) add(first, length - first);
    results[row] = reduce_sum(sum);
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const RowProductKernels& compiled_kernels<RowProductKernels, Isa::LISSOM_ISA>() {
  static constexpr RowProductKernels table = {.dots = LISSOM_ISA::row_products<false>,
                                              .squared_distances = LISSOM_ISA::row_products<true>};
  return table;
}

}  // namespace lissom
