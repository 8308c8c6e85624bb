#include "kernels/normalization.h"

#include "kernels/row_fold.h"

namespace lissom::LISSOM_ISA {
namespace {

/// The mean of `term(x)`. A long row is summed in pieces, which keeps rounding errors from piling up.
template <class Term>
LISSOM_INLINE float average(const float* row, int64_t count, Term term) {
  constexpr int64_t piece = 8192;
  float sum = 0;
  for (int64_t i = 0; i < count; i += piece)
    sum += fold_row(row + i, lesser(piece, count - i), 0, term, plus);
  return sum / static_cast<float>(count);
}

LISSOM_INLINE void normalize(const NormalizationTile& tile, int64_t row, float mean,
                             float inverse_deviation) {
  const float* source = tile.source + row * tile.columns;
  float* target = tile.target + row * tile.columns;
  const auto result = [&](int64_t i, auto read) {
    const Floats standard = (read(source + i) - mean) * inverse_deviation;
    return fma(standard, tile.scale ? read(tile.scale + i) : splat(1),
               tile.bias ? read(tile.bias + i) : splat(-0.0f));
  };
  int64_t i = 0;
  for (; i + lanes <= tile.columns; i += lanes)
    store(target + i, result(i, [](const float* at) { return load(at); }));
  if (const int64_t rest = tile.columns - i) {
    store_partial(target + i, result(i, [=](const float* at) { return load_partial(at, rest); }), rest);
  }
}

__attribute__((flatten)) void each_row(const NormalizationTile& given) {
  const NormalizationTile tile = given;
  const int64_t group = group_rows(tile.columns);
  for (int64_t first = 0; first < tile.rows; first += group) {
    const int64_t rows = lesser(group, tile.rows - first);
    const float* source = tile.source + first * tile.columns;
    float means[max_group_rows];
    float inverse_deviations[max_group_rows];
    for (int64_t row = 0; row < rows; ++row) {
      means[row] = tile.centered ? average(source + row * tile.columns, tile.columns, as_is) : 0;
    }
    // A second pass, because the mean square minus the squared mean cancels badly.
    for (int64_t row = 0; row < rows; ++row) {
      const float variance = average(source + row * tile.columns, tile.columns,
                                     [mean = means[row]](Floats x) { return (x - mean) * (x - mean); });
      inverse_deviations[row] = 1 / __builtin_sqrtf(variance + tile.epsilon);
    }
    for (int64_t row = 0; row < rows; ++row) {
      if (tile.means) tile.means[first + row] = means[row];
      if (tile.inverse_deviations) tile.inverse_deviations[first + row] = inverse_deviations[row];
      normalize(tile, first + row, means[row], inverse_deviations[row]);
    }
  }
}

constexpr NormalizationKernels table = {.each_row = each_row};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::NormalizationKernels&
lissom::compiled_kernels<lissom::NormalizationKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::table;
}
