#include "kernels/attention.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/dispatch.h"
#include "kernels/flush_subnormals.h"
#include "kernels/product.h"

namespace lissom {
namespace {

constexpr int64_t max_block_keys = 256;
/// The queries whose scores are kept at once, which with the keys above fill most of a first-level cache.
constexpr int64_t block_queries = 24;
/// Each task packs the keys and values anew, which costs about as much as eight of its queries.
constexpr int64_t max_task_queries = 768;

int64_t aligned_bytes(int64_t floats) { return round_up(checked_multiply(floats, 4), 64); }

}  // namespace

int64_t AttentionShape::repeat_count() const {
  int64_t count = 1;
  for (const AttentionRepeat& repeat : repeats) count *= repeat.count;
  return count;
}

double AttentionShape::flops() const {
  return 2 * static_cast<double>(repeat_count() * queries) * static_cast<double>(keys) *
         static_cast<double>(depth + columns);
}

double AttentionShape::nanoseconds() const {
  return static_cast<double>(repeat_count() * (queries + 8)) * static_cast<double>(keys + 16) *
         static_cast<double>(depth + columns + 24) / 50;
}

Attention::Attention(Isa isa, const AttentionShape& shape, int threads)
    : isa_(isa),
      panels_(&kernels<PanelKernels>(isa)),
      softmax_(&kernels<RunningSoftmaxKernels>(isa)),
      shape_(shape),
      block_keys_(std::min(shape.keys, max_block_keys)),
      // An odd number of cache lines spreads the rows over the cache's sets.
      score_stride_(round_up(block_keys_, 16) | 16),
      query_parts_(ceil_div(shape.queries, max_task_queries)) {
  while (task_count() % threads != 0 && task_count() < 8 * threads &&
         shape.queries / (query_parts_ + 1) >= block_queries) {
    ++query_parts_;
  }
  values_offset_ = aligned_bytes(packed_size(isa, shape.depth, block_keys_));
  scores_offset_ = values_offset_ + aligned_bytes(packed_size(isa, block_keys_, shape.columns));
  states_offset_ = scores_offset_ + aligned_bytes(block_queries * score_stride_);
  scratch_bytes_ = states_offset_ + aligned_bytes(2 * ceil_div(shape.queries, query_parts_));
}

void Attention::run(const AttentionData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  const FlushSubnormals flush;
  for (int64_t task = begin; task < end; ++task) {
    const int64_t part = task % query_parts_;
    const int64_t first = part * shape_.queries / query_parts_;
    attend(operands_of(data, task / query_parts_, first), (part + 1) * shape_.queries / query_parts_ - first,
           scratch);
  }
}

AttentionData Attention::operands_of(AttentionData data, int64_t repeat, int64_t first_query) const {
  const auto advance = [&](const AttentionStrides& strides, int64_t count) {
    if (shape_.depth > 0) {
      data.q += count * strides.q;
      data.k += count * strides.k;
    }
    data.v += count * strides.v;
    data.out += count * strides.out;
    if (data.mask) data.mask += count * strides.mask;
  };
  for (size_t axis = shape_.repeats.size(); repeat > 0; repeat /= shape_.repeats[axis].count) {
    --axis;
    advance(shape_.repeats[axis].strides, repeat % shape_.repeats[axis].count);
  }
  advance({.q = shape_.row_strides.q, .mask = shape_.row_strides.mask, .out = shape_.row_strides.out},
          first_query);
  return data;
}

void Attention::attend(const AttentionData& data, int64_t queries, std::byte* scratch) const {
  auto* const packed_keys = reinterpret_cast<float*>(scratch);
  auto* const packed_values = reinterpret_cast<float*>(scratch + values_offset_);
  auto* const scores = reinterpret_cast<float*>(scratch + scores_offset_);
  auto* const states = reinterpret_cast<SoftmaxState*>(scratch + states_offset_);
  const AttentionStrides& strides = shape_.row_strides;

  Address q_rows[block_queries], score_rows[block_queries], out_rows[block_queries];
  for (int64_t key = 0; key < shape_.keys; key += block_keys_) {
    const int64_t keys = std::min(block_keys_, shape_.keys - key);
    if (shape_.depth > 0) {
      pack_matrix(isa_, packed_keys,
                  {data.k + key * shape_.k_column_stride, strides.k, shape_.k_column_stride}, 1, shape_.depth,
                  keys);
    }
    pack_matrix(isa_, packed_values, {data.v + key * strides.v, strides.v, shape_.v_column_stride}, 1, keys,
                shape_.columns);

    for (int64_t query = 0; query < queries; query += block_queries) {
      const ScoreBlock block{.queries = std::min(block_queries, queries - query),
                             .keys = keys,
                             .scores = scores,
                             .score_stride = score_stride_,
                             .scale = shape_.scale,
                             .mask = data.mask ? data.mask + query * strides.mask + key : nullptr,
                             .mask_stride = strides.mask,
                             .is_first = key == 0,
                             .states = states + query,
                             .out = data.out + query * strides.out,
                             .out_stride = strides.out,
                             .out_columns = shape_.columns};
      for (int64_t i = 0; i < block.queries; ++i) {
        q_rows[i] =
            reinterpret_cast<Address>(data.q) + static_cast<Address>((query + i) * strides.q) * sizeof(float);
        score_rows[i] = reinterpret_cast<Address>(scores + i * score_stride_);
        out_rows[i] = reinterpret_cast<Address>(block.out + i * strides.out);
      }
      multiply({.rows = block.queries, .depth = shape_.depth, .a = q_rows, .out = score_rows}, packed_keys,
               keys);
      softmax_->weigh(block);
      multiply({.rows = block.queries, .depth = keys, .a = score_rows, .out = out_rows, .resume = key > 0},
               packed_values, shape_.columns);
      if (key + keys == shape_.keys) softmax_->normalize(block, shape_.zero_nan);
    }
  }
}

void Attention::multiply(PanelProduct product, const float* packed, int64_t columns) const {
  for (; product.column < columns; product.column += panels_->panel_width) {
    product.columns = std::min<int64_t>(columns - product.column, panels_->panel_width);
    product.panel = packed + product.column * product.depth;
    panels_->multiply(product);
  }
}

}  // namespace lissom
