#include "kernels/attention/online_softmax.h"

#include "kernels/simd/bytes.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

/// Weights below e^-70 count as 0. Their products with the values would be subnormal, which is slow on some
/// processors.
constexpr float least_score = -70;

void multiply_row(float* row, int64_t count, Floats factor) {
  for (int64_t j = 0; j < count; j += lanes)
    store_up_to(row + j, load_up_to(row + j, count - j) * factor, count - j);
}

void apply(const ScoreBlock& original, ScoreStep step, const std::byte* mask, int64_t mask_stride) {
  const ScoreBlock block = original;
  const Floats number = splat(step.number);
  // `change(scores, the mask's row, key, count)` gives the new scores.
  const auto each = [&](auto change) {
    for (int64_t i = 0; i < block.queries; ++i) {
      float* row = block.scores + i * block.score_stride;
      const auto* mask_row = reinterpret_cast<const uint8_t*>(mask + i * mask_stride);
      for (int64_t j = 0; j < block.keys; j += lanes)
        store(row + j, change(load_up_to(row + j, block.keys - j), mask_row, j, block.keys - j));
    }
  };
  switch (step.kind) {
    case ScoreStep::multiply: return each([&](Floats x, auto...) { return x * number; });
    case ScoreStep::divide: return each([&](Floats x, auto...) { return x / number; });
    case ScoreStep::tanh: return each([](Floats x, auto...) { return tanh(x); });
    case ScoreStep::add:
      return each([](Floats x, const uint8_t* terms, int64_t j, int64_t count) {
        return x + load_up_to(terms + 4 * j, count);
      });
    case ScoreStep::fill_where:
    case ScoreStep::fill_unless:
      const Ints fills_zeros = splat_int(step.kind == ScoreStep::fill_unless ? -1 : 0);
      return each([&](Floats x, const uint8_t* flags, int64_t j, int64_t count) {
        return select((load_bytes(flags + j, count) == 0) == fills_zeros, number, x);
      });
  }
}

/// Scales and masks a row, pads it with -infinity, and returns its maximum.
template <bool masked>
LISSOM_INLINE float make_scores(float* row, const float* mask, int64_t keys, float scale) {
  const auto score_at = [&](int64_t j, int64_t count) {
    const Floats product = load_up_to(row + j, count);
    return masked ? fma(product, splat(scale), load_up_to(mask + j, count)) : product * scale;
  };
  Floats even = splat(-infinity), odd = even;
  int64_t j = 0;
  for (; j + 2 * lanes <= keys; j += 2 * lanes) {
    const Floats first = score_at(j, lanes), second = score_at(j + lanes, lanes);
    store(row + j, first);
    store(row + j + lanes, second);
    even = max(even, first);
    odd = max(odd, second);
  }
  for (; j < keys; j += lanes) {
    const Floats last =
        select(lane_indices() < static_cast<int32_t>(keys - j), score_at(j, keys - j), splat(-infinity));
    store(row + j, last);
    even = max(even, last);
  }
  return reduce_max(max(even, odd));
}

/// The same for a row of which only the keys from `first` up to `end` are seen.
float make_seen_scores(float* row, const float* mask, int64_t keys, float scale, int64_t first, int64_t end) {
  const auto within_row = [&](int64_t j) { return static_cast<int32_t>(j < 0 ? 0 : j > keys ? keys : j); };
  const int32_t low = within_row(first), high = within_row(end);
  Floats top = splat(-infinity);
  for (int32_t j = 0; j < keys; j += lanes) {
    const Floats product = load_up_to(row + j, keys - j);
    const Floats score = mask ? fma(product, splat(scale), load_up_to(mask + j, keys - j)) : product * scale;
    const Ints key = lane_indices() + j;
    const Floats seen = select((key >= low) & (key < high), score, splat(-infinity));
    store(row + j, seen);
    top = max(top, seen);
  }
  return reduce_max(top);
}

// A NaN among the scores may be lost from the maximum, but it reaches the sum.
void weigh(const ScoreBlock& original) {
  const ScoreBlock block = original;
  // Two passes over all rows, so that one row's reduction overlaps with the next row's work.
  for (int64_t i = 0; i < block.queries; ++i) {
    float* row = block.scores + i * block.score_stride;
    const float* mask = block.mask ? block.mask + i * block.mask_stride : nullptr;
    const int64_t first = block.first_seen + i * block.seen_step, end = block.end_seen + i * block.seen_step;
    const float top = first > 0 || end < block.keys
                          ? make_seen_scores(row, mask, block.keys, block.scale, first, end)
                      : mask ? make_scores<true>(row, mask, block.keys, block.scale)
                             : make_scores<false>(row, nullptr, block.keys, block.scale);
    SoftmaxState& state = block.states[i];
    if (block.is_first) {
      state = {top, 0};
    } else if (top > state.maximum) {
      const Floats shrink = exp_nonpositive(splat(state.maximum - top), least_score);
      multiply_row(block.out + i * block.out_stride, block.out_columns, shrink);
      state = {top, state.sum * shrink[0]};
    }
  }
  for (int64_t i = 0; i < block.queries; ++i) {
    float* row = block.scores + i * block.score_stride;
    SoftmaxState& state = block.states[i];
    const float shift = state.maximum == -infinity ? 0 : state.maximum;
    Floats sum{};
    for (int64_t j = 0; j < block.keys; j += lanes) {
      const Floats weight = exp_nonpositive(load(row + j) - shift, least_score);
      store(row + j, weight);
      sum += weight;
    }
    if (block.top_weight != 1) multiply_row(row, block.keys, splat(block.top_weight));
    state.sum += reduce_sum(sum) * block.top_weight;
  }
}

void merge(const ScoreBlock& block, const SoftmaxState* states, const float* sums) {
  for (int64_t i = 0; i < block.queries; ++i, sums += block.out_columns) {
    SoftmaxState& state = block.states[i];
    const float top = greater(state.maximum, states[i].maximum), shift = top == -infinity ? 0 : top;
    const Floats old_factor = exp_nonpositive(splat(state.maximum - shift), least_score);
    const Floats new_factor = exp_nonpositive(splat(states[i].maximum - shift), least_score);
    state = {top, state.sum * old_factor[0] + states[i].sum * new_factor[0]};
    float* row = block.out + i * block.out_stride;
    for (int64_t j = 0; j < block.out_columns; j += lanes) {
      const int64_t rest = block.out_columns - j;
      const Floats old_sums = load_up_to(row + j, rest) * old_factor;
      store_up_to(row + j, fma(load_up_to(sums + j, rest), new_factor, old_sums), rest);
    }
  }
}

bool normalize(const ScoreBlock& block, ZeroRows zero_rows) {
  Ints not_finite{};
  for (int64_t i = 0; i < block.queries; ++i) {
    float* row = block.out + i * block.out_stride;
    const float sum = block.states[i].sum;
    if (sum > 0) {
      const float factor = 1 / sum;
      for (int64_t j = 0, columns = block.out_columns; j < columns; j += lanes) {
        const Floats mean = load_up_to(row + j, columns - j) * factor;
        store_up_to(row + j, mean, columns - j);
        not_finite |= mean * 0.0f != 0;
      }
    } else {
      const bool zero = zero_rows == ZeroRows::all || (zero_rows == ZeroRows::masked_out && sum == 0);
      for (int64_t j = 0; j < block.out_columns; ++j) row[j] = zero ? 0 : __builtin_nanf("");
    }
  }
  return !any(not_finite);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const OnlineSoftmaxKernels& compiled_kernels<OnlineSoftmaxKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr OnlineSoftmaxKernels table = {apply, weigh, merge, normalize};
  return table;
}

}  // namespace lissom
