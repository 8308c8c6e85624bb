#include "kernels/reduce/softmax.h"

#include "kernels/simd/row_fold.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

/// A NaN that this loses still reaches the sum.
constexpr auto larger = [](Floats a, Floats b) { return max(a, b); };

// The logarithm of the sum keeps the maximum's own term, 1, apart, so that tiny other terms are not lost.

LISSOM_INLINE Floats is_top(Floats shifted) { return select(shifted == 0.0f, splat(1), Floats{}); }
LISSOM_INLINE Floats term_below_top(Floats shifted) { return exp_nonpositive(shifted) - is_top(shifted); }

__attribute__((noinline)) Floats log_of_sum(Floats top_count, Floats others) {
  const Floats excess = top_count - 1.0f + others;
  const Floats sum = excess + 1.0f;
  return log(sum) + (excess - (sum - 1.0f)) / sum;
}

/// Divides terms by their sum. A quotient that would be subnormal, and slow on some processors, is 0.
class Share {
 public:
  LISSOM_INLINE explicit Share(Floats sum) : scale_(1.0f / sum), least_(sum * 0x1.01p-126f) {}
  LISSOM_INLINE Floats operator()(Floats term) const {
    return from_bits(bits_of(term) & ~(term < least_)) * scale_;
  }

 private:
  Floats scale_, least_;
};

/// Stores e^(x - top), and returns the sum.
LISSOM_INLINE float exponentiate(float* target, const float* source, int64_t count, float top) {
  Floats sum{};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Floats term = exp_nonpositive(load(source + i) - top);
    store(target + i, term);
    sum += term;
  }
  if (const int64_t rest = count - i) {
    const Floats term = exp_nonpositive(padded(load_partial(source + i, rest) - top, rest, -100));
    store_partial(target + i, term, rest);
    sum += term;
  }
  return reduce_sum(sum);
}

template <class Function>
LISSOM_INLINE void map_row(float* target, const float* source, int64_t count, Function function) {
  // The tail is read first, because a load that overlaps a recent partial store stalls.
  const int64_t whole = count / lanes * lanes;
  const Floats tail = load_partial(source + whole, count - whole);
  for (int64_t i = 0; i < whole; i += lanes) store(target + i, function(load(source + i)));
  if (whole < count) store_partial(target + whole, function(tail), count - whole);
}

/// The softmax down each of `width` columns, which one vector holds.
LISSOM_INLINE void one_strip(float* target, const float* source, int64_t rows, int64_t width, int64_t stride,
                             bool logarithm) {
  const int64_t end = rows * stride;
  Floats top = splat(-infinity);
  for (int64_t at = 0; at < end; at += stride) top = max(top, load_up_to(source + at, width));
  Floats sum{};
  if (logarithm) {
    Floats top_count{};
    for (int64_t at = 0; at < end; at += stride) {
      const Floats shifted = load_up_to(source + at, width) - top;
      store_up_to(target + at, shifted, width);
      top_count += is_top(shifted);
      sum += term_below_top(shifted);
    }
    const Floats shift = log_of_sum(top_count, sum);
    for (int64_t at = 0; at < end; at += stride)
      store_up_to(target + at, load_up_to(target + at, width) - shift, width);
  } else {
    for (int64_t at = 0; at < end; at += stride) {
      const Floats term = exp_nonpositive(load_up_to(source + at, width) - top);
      store_up_to(target + at, term, width);
      sum += term;
    }
    const Share share(sum);
    for (int64_t at = 0; at < end; at += stride)
      store_up_to(target + at, share(load_up_to(target + at, width)), width);
  }
}

__attribute__((noinline)) void each_column(const SoftmaxTile& given) {
  const SoftmaxTile tile = given;
  int64_t i = 0;
  for (; i + lanes <= tile.columns; i += lanes)
    one_strip(tile.target + i, tile.source + i, tile.rows, lanes, tile.stride, tile.logarithm);
  if (i < tile.columns)
    one_strip(tile.target + i, tile.source + i, tile.rows, tile.columns - i, tile.stride, tile.logarithm);
}

__attribute__((noinline)) void transpose_square(float* square) {
  Floats rows[lanes];
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) rows[i] = load(square + i * lanes);
  transpose(rows);
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) store(square + i * lanes, rows[i]);
}

/// Rows that fit one vector become columns, which need no sums across lanes.
void each_short_row(const SoftmaxTile& tile) {
  alignas(Floats) float square[lanes * lanes] = {};
  for (int64_t first = 0; first < tile.rows; first += lanes) {
    const int64_t rows = lesser<int64_t>(lanes, tile.rows - first);
    for (int64_t i = 0; i < rows; ++i)
      store(square + i * lanes, load_partial(tile.source + (first + i) * tile.stride, tile.columns));
    transpose_square(square);
    each_column({square, square, tile.columns, lanes, lanes, tile.logarithm});
    transpose_square(square);
    for (int64_t i = 0; i < rows; ++i)
      store_partial(tile.target + (first + i) * tile.stride, load(square + i * lanes), tile.columns);
  }
}

LISSOM_INLINE void log_softmax_row(float* target, const float* source, int64_t count, float top) {
  Floats top_count{};
  Floats others{};
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats shifted =
        padded(load_up_to(source + i, count - i) - top, lesser<int64_t>(count - i, lanes), -100);
    top_count += is_top(shifted);
    others += term_below_top(shifted);
  }
  const Floats shift = log_of_sum(splat(reduce_sum(top_count)), splat(reduce_sum(others)));
  map_row(target, source, count, [=](Floats x) { return x - top - shift; });
}

__attribute__((flatten)) void each_row(const SoftmaxTile& given) {
  const SoftmaxTile tile = given;
  if (tile.columns <= lanes) return each_short_row(tile);
  const int64_t group = group_rows(tile.columns);
  for (int64_t first = 0; first < tile.rows; first += group) {
    const int64_t rows = lesser(group, tile.rows - first);
    const float* source = tile.source + first * tile.stride;
    float* target = tile.target + first * tile.stride;
    float tops[max_group_rows];
    float sums[max_group_rows];
    for (int64_t row = 0; row < rows; ++row) {
      tops[row] = fold_row(source + row * tile.stride, tile.columns, -infinity, as_is, larger);
    }
    for (int64_t row = 0, at = 0; row < rows; ++row, at += tile.stride) {
      if (tile.logarithm) {
        log_softmax_row(target + at, source + at, tile.columns, tops[row]);
      } else {
        sums[row] = exponentiate(target + at, source + at, tile.columns, tops[row]);
      }
    }
    for (int64_t row = 0, at = 0; row < rows && !tile.logarithm; ++row, at += tile.stride) {
      map_row(target + at, target + at, tile.columns, Share(splat(sums[row])));
    }
  }
}

constexpr SoftmaxKernels table = {.each_row = each_row, .each_column = each_column};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::SoftmaxKernels& lissom::compiled_kernels<lissom::SoftmaxKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::table;
}
