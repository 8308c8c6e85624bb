#include "kernels/recurrent/state_slice.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int slice_vectors = LISSOM_AVX512 ? 2 : LISSOM_NEON ? 8 : 4;
constexpr int slice_width = slice_vectors * lanes;

using SliceRow = Floats[slice_vectors];

LISSOM_INLINE void fetch_upcoming(const StateSlice& slice, int64_t half_row) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(slice.upcoming) + half_row * (2 * slice_width);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

void read_slice(float* sums, const StateSlice& slice, const float* weights) {
  SliceRow total = {};
  for (int64_t i = 0; i < slice.rows; ++i) {
    fetch_upcoming(slice, i);
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n)
      total[n] = fma(splat(weights[i]), load(slice.source + i * slice.stride + n * lanes), total[n]);
  }
  LISSOM_UNROLL
  for (int n = 0; n < slice_vectors; ++n) store(sums + n * lanes, total[n]);
}

template <bool is_last>
LISSOM_INLINE void pass_token(const StateSlice slice, const SliceToken& given) {
  const SliceToken token = given;
  SliceRow read = {}, found = {};
  for (int64_t i = 0; i < slice.rows; ++i) {
    if (is_last) fetch_upcoming(slice, slice.rows + i);
    SliceRow row;
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n)
      row[n] = load(slice.source + i * slice.stride + n * lanes) * token.decays[i * token.decay_step];
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n)
      row[n] = fma(splat(token.key[i]), load(token.delta + n * lanes), row[n]);
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) read[n] = fma(splat(token.query[i]), row[n], read[n]);
    LISSOM_UNROLL
    for (int n = 0; !is_last && n < slice_vectors; ++n)
      found[n] = fma(splat(token.next_key[i]), row[n], found[n]);
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) store(slice.target + i * slice.stride + n * lanes, row[n]);
  }
  LISSOM_UNROLL
  for (int n = 0; n < slice_vectors; ++n) {
    store(token.output + n * lanes, read[n] * token.scale);
    if (!is_last) store(token.recalled + n * lanes, found[n]);
  }
}

void update_slice(const StateSlice& slice, const SliceToken& token) {
  for (int i = 0; i < slice_width; i += lanes) {
    const Floats value = load(token.value + i);
    store(token.delta + i, token.rate ? (value - load(token.recalled + i)) * *token.rate : value);
  }
  token.next_key ? pass_token<false>(slice, token) : pass_token<true>(slice, token);
}

void scale_vector(float* target, const float* source, float factor, int64_t count) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store(target + i, load(source + i) * factor);
  for (; i < count; ++i) target[i] = source[i] * factor;
}

float sum_of_squares(const float* vector, int64_t count) {
  Floats sums{};
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats x = load_up_to(vector + i, count - i);
    sums = fma(x, x, sums);
  }
  return reduce_sum(sums);
}

constexpr StateSliceKernels state_slice_table = {.width = slice_width,
                                                 .read = read_slice,
                                                 .update = update_slice,
                                                 .scale = scale_vector,
                                                 .sum_of_squares = sum_of_squares};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::StateSliceKernels&
lissom::compiled_kernels<lissom::StateSliceKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::state_slice_table;
}
