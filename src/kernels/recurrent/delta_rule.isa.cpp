#include "kernels/recurrent/delta_rule.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int slice_vectors = LISSOM_AVX512 ? 2 : LISSOM_NEON ? 8 : 4;
constexpr int slice_width = slice_vectors * lanes;
static_assert(delta_slice_columns % slice_width == 0);

using SliceRow = Floats[slice_vectors];

/// What a token has in the working memory, each `depth` long.
enum TokenPart { decay_part, key_part, decayed_key_part, query_parts };

/// Any address will do.
LISSOM_INLINE void fetch(const float* base, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + 4 * offset), 0, 2);
}

/// target = source * factor.
[[gnu::noinline]] void scale_row(float* target, const float* source, float factor, int64_t count) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store(target + i, load(source + i) * factor);
  for (; i < count; ++i) target[i] = source[i] * factor;
}

[[gnu::noinline]] void gather_unit_row(float* target, const float* source, const DeltaBlock& block) {
  float factor = 1;
  if (block.epsilon >= 0) {
    Floats squares{};
    for (int64_t i = 0; i < block.depth; i += lanes) {
      const Floats x = load_up_to(source + i, block.depth - i);
      squares = fma(x, x, squares);
    }
    const float sum = reduce_sum(squares) + block.epsilon;
    factor = sum == 0 ? 0 : 1 / __builtin_sqrtf(sum);
  }
  scale_row(target, source, factor, block.depth);
}

void gather_token(float* parts, const DeltaBlock& block, int64_t t) {
  const int64_t depth = block.depth;
  float *const decay = parts + decay_part * depth, *const key = parts + key_part * depth;
  gather_unit_row(key, block.keys.data + t * block.keys.stride, block);
  for (int64_t r = 0; r < block.readers; ++r) {
    gather_unit_row(parts + (query_parts + r) * depth,
                    block.queries.data + t * block.queries.stride + r * depth, block);
  }
  const float* given = block.decays.data + t * block.decays.stride;
  const Floats shared = splat(block.decays.data ? *given : 1);
  for (int64_t i = 0; i < depth; i += lanes) {
    const Floats factors = block.decays_rows ? load_up_to(given + i, depth - i) : shared;
    store_up_to(decay + i, factors, depth - i);
    store_up_to(parts + decayed_key_part * depth + i, factors * load_up_to(key + i, depth - i), depth - i);
  }
}

/// A slice of a state's columns, and memory of half its size to fetch during a pass over it.
struct Slice {
  const float* source;
  float* target;
  int64_t stride;
  int64_t rows;
  const float* upcoming;
};

/// sums = weights S.
[[gnu::noinline]] void read_slice(SliceRow& sums, const Slice& slice, const float* weights) {
  SliceRow total = {};
  const float* row = slice.source;
  for (int64_t i = 0; i < slice.rows; ++i, row += slice.stride) {
    fetch(slice.upcoming, i * (slice_width / 2));
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n)
      total[n] = fma(splat(weights[i]), load(row + n * lanes), total[n]);
  }
  LISSOM_UNROLL
  for (int n = 0; n < slice_vectors; ++n) sums[n] = total[n];
}

/// One pass applies a token, reads with its first query, and recalls what the next token's key finds.
template <bool fetches>
[[gnu::noinline]] void update_slice(SliceRow& output, SliceRow& recalled, const SliceRow& delta,
                                    const Slice& given, const float* parts, const float* next_key) {
  const Slice slice = given;
  const float *decay = parts + decay_part * slice.rows, *key = parts + key_part * slice.rows,
              *query = parts + query_parts * slice.rows;
  SliceRow read = {}, found = {};
  const float* from = slice.source;
  float* to = slice.target;
  for (int64_t i = 0; i < slice.rows; ++i, from += slice.stride, to += slice.stride) {
    if (fetches) fetch(slice.upcoming, (slice.rows + i) * (slice_width / 2));
    SliceRow row;
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) row[n] = load(from + n * lanes) * decay[i];
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) row[n] = fma(splat(key[i]), delta[n], row[n]);
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) read[n] = fma(splat(query[i]), row[n], read[n]);
    LISSOM_UNROLL
    for (int n = 0; !fetches && n < slice_vectors; ++n) found[n] = fma(splat(next_key[i]), row[n], found[n]);
    LISSOM_UNROLL
    for (int n = 0; n < slice_vectors; ++n) store(to + n * lanes, row[n]);
  }
  LISSOM_UNROLL
  for (int n = 0; n < slice_vectors; ++n) {
    output[n] = read[n];
    recalled[n] = found[n];
  }
}

void advance(const DeltaBlock& block) {
  const int64_t depth = block.depth, token_size = (query_parts + block.readers) * depth;
  for (int64_t t = 0; t < block.tokens; ++t) gather_token(block.work + t * token_size, block, t);
  if (block.first_key) scale_row(block.first_key, block.work + key_part * depth, 1, depth);
  for (int64_t column = 0; column < block.size; column += slice_width) {
    const int64_t width = lesser<int64_t>(slice_width, block.size - column);
    Slice slice{block.past + column, block.state + column, block.state_stride, depth,
                block.upcoming ? block.upcoming + column * depth : block.work};
    SliceRow recalled = {}, delta = {}, output;
    if (block.rates.data) read_slice(recalled, slice, block.work + decayed_key_part * depth);
    for (int64_t t = 0; t < block.tokens; ++t) {
      const float* parts = block.work + t * token_size;
      float* const outputs = block.outputs + t * block.output_stride + column;
      for (int i = 0; i < slice_width; i += 16) {
        // Rows of tokens lie far apart, where no processor guesses them.
        fetch(block.values.data, (t + 2) * block.values.stride + column + i);
        fetch(outputs, block.output_stride + i);
        fetch(block.keys.data, (t + block.tokens) * block.keys.stride + column + i);
        fetch(block.queries.data, (t + block.tokens) * block.queries.stride + column + i);
      }
      scale_row(reinterpret_cast<float*>(delta), block.values.data + t * block.values.stride + column, 1,
                width);
      if (block.rates.data) {
        const float rate = block.rates.data[t * block.rates.stride];
        for (int n = 0; n < slice_vectors; ++n) delta[n] = (delta[n] - recalled[n]) * rate;
      }
      if (t == 0 && block.first_delta)
        scale_row(block.first_delta + column, reinterpret_cast<float*>(delta), 1, width);
      if (t + 1 < block.tokens) {
        update_slice<false>(output, recalled, delta, slice, parts,
                            parts + token_size + decayed_key_part * depth);
      } else {
        update_slice<true>(output, recalled, delta, slice, parts, nullptr);
      }
      slice.source = slice.target;
      for (int64_t r = 0; r < block.readers; ++r) {
        if (r > 0) read_slice(output, slice, parts + (query_parts + r) * depth);
        scale_row(outputs + r * block.size, reinterpret_cast<float*>(output), block.scale, width);
      }
    }
  }
}

constexpr DeltaRuleKernels delta_rule_table = {.advance = advance};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::DeltaRuleKernels&
lissom::compiled_kernels<lissom::DeltaRuleKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::delta_rule_table;
}
