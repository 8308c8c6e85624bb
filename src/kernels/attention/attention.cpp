#include "kernels/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/elementwise/unary.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemv.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t max_block_keys = 256;
/// The queries whose scores are kept at once, which with the keys above fill most of a first-level cache.
constexpr int64_t block_queries = 24;
/// Each task packs the keys and values anew, which costs about as much as eight of its queries.
constexpr int64_t max_task_queries = 768;
constexpr int64_t max_unpacked_queries = 4;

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
      softmax_(&kernels<OnlineSoftmaxKernels>(isa)),
      shape_(shape),
      packs_(shape.queries > max_unpacked_queries || shape.depth == 0 || shape.row_strides.k != 1 ||
             shape.v_column_stride != 1),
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
    if (data.span) data.span += count * strides.span;
    if (data.sink) data.sink += count * strides.sink;
    data.position += count * strides.position;
  };
  for (size_t axis = shape_.repeats.size(); repeat > 0; repeat /= shape_.repeats[axis].count) {
    --axis;
    advance(shape_.repeats[axis].strides, repeat % shape_.repeats[axis].count);
  }
  AttentionStrides query_strides = shape_.row_strides;
  query_strides.k = query_strides.v = 0;
  advance(query_strides, first_query);
  return data;
}

void Attention::attend(const AttentionData& data, int64_t queries, std::byte* scratch) const {
  auto* const packed_keys = reinterpret_cast<float*>(scratch);
  auto* const packed_values = reinterpret_cast<float*>(scratch + values_offset_);
  auto* const scores = reinterpret_cast<float*>(scratch + scores_offset_);
  auto* const states = reinterpret_cast<SoftmaxState*>(scratch + states_offset_);
  const AttentionStrides& strides = shape_.row_strides;

  const int64_t position = data.position + (data.span ? data.span->position : 0);
  const auto first_seen = [&](int64_t query) { return position + query * strides.position - shape_.left; };
  const auto end_seen = [&](int64_t query) { return position + query * strides.position + shape_.right + 1; };
  const int64_t key_count = data.span ? data.span->count : shape_.keys;
  const int64_t end_key = std::min(key_count, end_seen(queries - 1));
  const auto block_at = [&](int64_t query, int64_t count) {
    return ScoreBlock{.queries = count,
                      .scores = scores,
                      .score_stride = score_stride_,
                      .scale = shape_.scale,
                      .mask_stride = strides.mask,
                      .states = states + query,
                      .out = data.out + query * strides.out,
                      .out_stride = strides.out,
                      .out_columns = shape_.columns,
                      .seen_step = strides.position};
  };
  // Unless every query starts with the first block of keys and ends with the last, none is special.
  const bool is_regular = !data.span && !data.sink && shape_.left == unbounded && shape_.right == unbounded;
  if (!is_regular) start_from_sinks(data, queries, states);

  const int64_t first_key = std::max<int64_t>(first_seen(0), 0) / block_keys_ * block_keys_;
  for (int64_t key = first_key; key < end_key; key += block_keys_) {
    const int64_t keys = std::min(block_keys_, key_count - key);
    const float* const k = shape_.depth > 0 ? data.k + key * shape_.k_column_stride : nullptr;
    const float* const v = data.v + key * strides.v;
    if (packs_) {
      if (k) pack_matrix(isa_, packed_keys, {k, strides.k, shape_.k_column_stride}, 1, shape_.depth, keys);
      pack_matrix(isa_, packed_values, {v, strides.v, shape_.v_column_stride}, 1, keys, shape_.columns);
    }
    for (int64_t query = 0; query < queries; query += block_queries) {
      ScoreBlock block = block_at(query, std::min(block_queries, queries - query));
      block.first_seen = first_seen(query) - key;
      block.end_seen = end_seen(query) - key;
      const int64_t needed = end_seen(query + block.queries - 1) - key;
      if (needed <= 0 || block.first_seen >= keys) continue;
      block.keys = std::min(keys, round_up(needed, panels_->panel_width));
      block.mask = data.mask ? data.mask + query * strides.mask + key : nullptr;
      block.is_first = is_regular && key == 0;
      const float* const q = k ? data.q + query * strides.q : nullptr;
      packs_ ? add_packed(block, q, packed_keys, packed_values, keys) : add_unpacked(block, q, k, v);
      if (is_regular && key + keys == key_count) softmax_->normalize(block, shape_.zero_rows);
    }
  }
  if (!is_regular) softmax_->normalize(block_at(0, queries), shape_.zero_rows);
}

void Attention::start_from_sinks(const AttentionData& data, int64_t queries, SoftmaxState* states) const {
  for (int64_t i = 0; i < queries; ++i) {
    const float sink = data.sink ? data.sink[i * shape_.row_strides.sink] : -HUGE_VALF;
    states[i] = {sink, sink == -HUGE_VALF ? 0.0f : 1.0f};
    std::fill_n(data.out + i * shape_.row_strides.out, shape_.columns, 0.0f);
  }
}

void Attention::weigh(ScoreBlock block) const {
  if (shape_.softcap > 0) {
    for (const UnaryOperation operation :
         {UnaryOperation{Unary::affine, block.scale / shape_.softcap}, {Unary::tanh}}) {
      kernels<UnaryKernels>(isa_).apply(operation, block.scores, score_stride_, block.scores, score_stride_,
                                        block.queries, block.keys);
    }
    block.scale = shape_.softcap;
  }
  softmax_->weigh(block);
}

void Attention::add_packed(const ScoreBlock& block, const float* q, const float* keys, const float* values,
                           int64_t packed_keys) const {
  Address q_rows[block_queries], score_rows[block_queries], out_rows[block_queries];
  for (int64_t i = 0; i < block.queries; ++i) {
    q_rows[i] = reinterpret_cast<Address>(q) + static_cast<Address>(i * shape_.row_strides.q) * sizeof(float);
    score_rows[i] = reinterpret_cast<Address>(block.scores + i * score_stride_);
    out_rows[i] = reinterpret_cast<Address>(block.out + i * block.out_stride);
  }
  multiply({.rows = block.queries, .depth = shape_.depth, .a = q_rows, .out = score_rows}, keys, shape_.depth,
           block.keys);
  weigh(block);
  multiply({.rows = block.queries,
            .depth = block.keys,
            .a = score_rows,
            .out = out_rows,
            .resume = !block.is_first},
           values, packed_keys, shape_.columns);
}

void Attention::add_unpacked(const ScoreBlock& block, const float* q, const float* keys,
                             const float* values) const {
  const GemvKernels& products = kernels<GemvKernels>(isa_);
  for (int64_t i = 0; i < block.queries; ++i) {
    products.dot_rows(block.scores + i * score_stride_, q + i * shape_.row_strides.q,
                      {keys, block.keys, shape_.depth, shape_.k_column_stride});
  }
  weigh(block);
  for (int64_t i = 0; i < block.queries; ++i) {
    products.sum_rows(block.out + i * block.out_stride, block.scores + i * score_stride_,
                      {values, block.keys, shape_.columns, shape_.row_strides.v}, !block.is_first);
  }
}

void Attention::multiply(PanelProduct product, const float* packed, int64_t packed_depth,
                         int64_t columns) const {
  for (; product.column < columns; product.column += panels_->panel_width) {
    product.columns = std::min<int64_t>(columns - product.column, panels_->panel_width);
    product.panel = packed + product.column * packed_depth;
    panels_->multiply(product);
  }
}

}  // namespace lissom
