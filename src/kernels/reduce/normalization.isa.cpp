#include "kernels/reduce/normalization.h"

#include "kernels/simd/row_fold.h"

namespace lissom::LISSOM_ISA {
namespace {

/// The mean of `term(row, x)` for each row of a group, one in each lane. A long row is summed in pieces,
/// which keeps rounding errors from piling up.
template <class Term>
LISSOM_INLINE Floats averages(const float* source, int64_t rows, int64_t columns, Term term) {
  constexpr int64_t piece = 8192;
  float sums[lanes] = {};
  for (int64_t start = 0; start < columns; start += piece) {
    const int64_t count = lesser(piece, columns - start);
    for (int64_t row = 0; row < rows; ++row) {
      sums[row] +=
          fold_row(source + row * columns + start, count, 0, [=](Floats x) { return term(row, x); }, plus);
    }
  }
  return load(sums) / static_cast<float>(columns);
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
    const Floats means =
        tile.centered ? averages(source, rows, tile.columns, [](int64_t, Floats x) { return x; }) : Floats{};
    // A second pass, because the mean square minus the squared mean cancels badly.
    const Floats variances = averages(source, rows, tile.columns, [&](int64_t row, Floats x) {
      return (x - means[row]) * (x - means[row]);
    });
    const Floats inverse_deviations = 1.0f / sqrt(variances + tile.epsilon);
    if (tile.means) store_partial(tile.means + first, means, rows);
    if (tile.inverse_deviations) store_partial(tile.inverse_deviations + first, inverse_deviations, rows);
    for (int64_t row = 0; row < rows; ++row)
      normalize(tile, first + row, means[row], inverse_deviations[row]);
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
