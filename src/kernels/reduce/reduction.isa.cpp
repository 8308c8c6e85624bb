#include "kernels/reduce/reduction.h"

#include "kernels/simd/row_fold.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr float identities[] = {0, 1, -infinity, infinity};

template <Reduction reduction>
LISSOM_INLINE Floats combine(Floats a, Floats b) {
  if constexpr (reduction == Reduction::sum) return a + b;
  if constexpr (reduction == Reduction::product) return a * b;
  if constexpr (reduction == Reduction::max) return maximum(a, b);
  if constexpr (reduction == Reduction::min) return minimum(a, b);
}

void divide(float* values, int64_t count, float divisor) {
  if (divisor == 1) return;
  for (int64_t i = 0; i < count; i += lanes) {
    store_up_to(values + i, load_up_to(values + i, count - i) / divisor, count - i);
  }
}

template <Reduction reduction>
__attribute__((flatten)) void each_row(const ReductionTile& given) {
  const ReductionTile tile = given;
  auto* target = static_cast<float*>(tile.target);
  for (int64_t row = 0; row < tile.rows; ++row) {
    target[row] = fold_row(static_cast<const float*>(tile.source) + row * tile.stride, tile.columns,
                           identities[static_cast<int>(reduction)], as_is,
                           [](Floats a, Floats b) { return combine<reduction>(a, b); });
  }
  divide(target, tile.rows, tile.divisor);
}

template <Reduction reduction, class Load>
LISSOM_INLINE Floats fold_column(const float* source, int64_t rows, int64_t stride, Load read) {
  constexpr auto join = combine<reduction>;
  Floats total = splat(identities[static_cast<int>(reduction)]);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    const float* at = source + row * stride;
    total = join(total,
                 join(join(read(at), read(at + stride)), join(read(at + 2 * stride), read(at + 3 * stride))));
  }
  for (; row < rows; ++row) total = join(total, read(source + row * stride));
  return total;
}

template <Reduction reduction>
void each_column(const ReductionTile& given) {
  const ReductionTile tile = given;
  auto* target = static_cast<float*>(tile.target);
  // A band of rows at a time: few enough long ones for the prefetcher to follow, and many short ones.
  const int64_t band = tile.stride <= 64 ? 64 : 8;
  for (int64_t row = 0; row < tile.rows; row += band) {
    const float* source = static_cast<const float*>(tile.source) + row * tile.stride;
    const int64_t rows = lesser(band, tile.rows - row);
    int64_t i = 0;
    for (; i + lanes <= tile.columns; i += lanes) {
      const Floats part =
          fold_column<reduction>(source + i, rows, tile.stride, [](const float* at) { return load(at); });
      store(target + i, row ? combine<reduction>(load(target + i), part) : part);
    }
    if (const int64_t rest = tile.columns - i) {
      const Floats part = fold_column<reduction>(source + i, rows, tile.stride,
                                                 [=](const float* at) { return load_partial(at, rest); });
      store_partial(target + i, row ? combine<reduction>(load_partial(target + i, rest), part) : part, rest);
    }
  }
  divide(target, tile.columns, tile.divisor);
}

constexpr ReductionKernels table = {
    .each_row = {each_row<Reduction::sum>, each_row<Reduction::product>, each_row<Reduction::max>,
                 each_row<Reduction::min>},
    .each_column = {each_column<Reduction::sum>, each_column<Reduction::product>, each_column<Reduction::max>,
                    each_column<Reduction::min>},
};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::ReductionKernels&
lissom::compiled_kernels<lissom::ReductionKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::table;
}
