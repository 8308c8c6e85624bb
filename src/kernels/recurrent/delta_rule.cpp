#include "kernels/recurrent/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "kernels/recurrent/state_slice.h"

namespace lissom {
namespace {

constexpr float no_decay = 1;

/// Fetches the columns of a slice from a row that need not exist. The rows of tokens lie too far apart for a
/// processor to guess them.
void fetch_columns(const float* rows, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(rows) + offset * sizeof(float);
  // NOLINTBEGIN(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  __builtin_prefetch(reinterpret_cast<const void*>(address + 64), 0, 2);
  // NOLINTEND(performance-no-int-to-ptr)
}

const float* decays_of(const DeltaBlock& block, int64_t t) {
  return block.decays.data ? block.decays.data + t * block.decays.stride : &no_decay;
}

/// Writes a token's decayed key, key and queries one after another.
void gather_token(const StateSliceKernels& passes, float* parts, const DeltaBlock& block, int64_t t) {
  const int64_t depth = block.depth;
  for (int64_t r = -1; r < block.readers; ++r) {
    const float* source = r < 0 ? block.keys.data + t * block.keys.stride
                                : block.queries.data + t * block.queries.stride + r * depth;
    float factor = 1;
    if (block.epsilon >= 0) {
      factor = passes.sum_of_squares(source, depth) + block.epsilon;
      if (factor != 0) factor = 1 / std::sqrt(factor);
    }
    passes.scale(parts + (2 + r) * depth, source, factor, depth);
  }
  const float* decays = decays_of(block, t);
  if (!block.decays_rows) return passes.scale(parts, parts + depth, *decays, depth);
  for (int64_t i = 0; i < depth; ++i) parts[i] = parts[depth + i] * decays[i];
}

}  // namespace

void advance_state(Isa isa, const DeltaBlock& block) {
  const StateSliceKernels& passes = kernels<StateSliceKernels>(isa);
  const int64_t depth = block.depth, token_size = (2 + block.readers) * depth;
  for (int64_t t = 0; t < block.tokens; ++t) gather_token(passes, block.work + t * token_size, block, t);
  if (block.first_key) passes.scale(block.first_key, block.work + depth, 1, depth);
  struct alignas(64) {
    float recalled[delta_slice_columns], delta[delta_slice_columns], output[delta_slice_columns];
    float value[delta_slice_columns];
  } rows;
  for (int64_t column = 0; column < block.size; column += passes.width) {
    const int64_t width = std::min(passes.width, block.size - column);
    const bool is_whole = width == passes.width;
    if (!is_whole) std::fill_n(rows.value, delta_slice_columns, 0.0F);
    StateSlice slice{block.past + column, block.state + column, block.state_stride, depth,
                     block.upcoming ? block.upcoming + column * depth : block.work};
    if (block.rates.data) passes.read(rows.recalled, slice, block.work);
    for (int64_t t = 0; t < block.tokens; ++t) {
      const float* const parts = block.work + t * token_size;
      const float* const value = block.values.data + t * block.values.stride + column;
      float* const outputs = block.outputs + t * block.output_stride + column;
      fetch_columns(value, 2 * block.values.stride);
      fetch_columns(outputs, block.output_stride);
      fetch_columns(block.keys.data, (t + block.tokens) * block.keys.stride + column);
      fetch_columns(block.queries.data, (t + block.tokens) * block.queries.stride + column);
      if (!is_whole) passes.scale(rows.value, value, 1, width);
      passes.update(slice, {.decays = decays_of(block, t),
                            .decay_step = block.decays_rows,
                            .key = parts + depth,
                            .query = parts + 2 * depth,
                            .next_key = t + 1 < block.tokens ? parts + token_size : nullptr,
                            .value = is_whole ? value : rows.value,
                            .rate = block.rates.data ? block.rates.data + t * block.rates.stride : nullptr,
                            .scale = block.scale,
                            .recalled = rows.recalled,
                            .delta = rows.delta,
                            .output = is_whole ? outputs : rows.output});
      if (!is_whole) passes.scale(outputs, rows.output, 1, width);
      if (t == 0 && block.first_delta) passes.scale(block.first_delta + column, rows.delta, 1, width);
      slice.source = slice.target;
      for (int64_t r = 1; r < block.readers; ++r) {
        passes.read(rows.output, slice, parts + (2 + r) * depth);
        passes.scale(outputs + r * block.size, rows.output, block.scale, width);
      }
    }
  }
}

}  // namespace lissom
