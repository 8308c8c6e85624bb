#include "kernels/attention/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/gemm/float/gemm.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

using Of = AttentionOperand;

constexpr int64_t max_block_keys = 256;
/// The queries whose scores are kept at once, which with the keys above fill most of a first-level cache.
constexpr int64_t block_queries = 24;
/// Each task packs the keys and values anew, which costs about as much as eight of its queries.
constexpr int64_t max_task_queries = 768;
constexpr int64_t max_unpacked_queries = 8;
/// A part is some ten microseconds of work, of which merging it takes under a hundredth. Unpacked, it is one
/// block, since memory is read faster in longer streams.
constexpr int64_t part_keys = 2 * max_block_keys;

int64_t aligned_bytes(int64_t floats) { return round_up(checked_multiply(floats, 4), 64); }

float* floats_at(std::byte* bytes) { return reinterpret_cast<float*>(bytes); }

void advance(AttentionData& data, const AttentionAxis& axis, int64_t count) {
  for (size_t i = 0; i < data.size(); ++i) data[i] += count * axis.strides[i];
}

bool can_multiply_in_place(const KeyValueLayout& layout, int64_t length) {
  return length > 0 && layout.element_stride == 1 && (!layout.narrow || length % narrow_row_unit == 0);
}

}  // namespace

/// Some queries of one head of one sequence.
struct Attention::Problem {
  AttentionData data;
  int64_t queries;
  int64_t position;            // of the first query
  int64_t key_count;           // of the sequence
  int64_t first_key, end_key;  // that the queries see
};

/// Where the softmax of a problem's queries accumulates.
struct Attention::Sums {
  SoftmaxState* states;
  float* rows;
  int64_t stride;
  float top_weight = 1;
};

// Planning

Attention::Attention(Isa isa, AttentionShape shape, int threads)
    : isa_(isa),
      panels_(&kernels<F32GemmKernels>(isa)),
      softmax_(&kernels<OnlineSoftmaxKernels>(isa)),
      shape_(std::move(shape)),
      packs_(shape_.queries.count > max_unpacked_queries ||
             !can_multiply_in_place(shape_.key_rows, shape_.depth) ||
             !can_multiply_in_place(shape_.value_rows, shape_.columns)),
      splits_keys_(shape_.queries.count < 2 * block_queries && shape_.keys > part_keys),
      block_keys_(std::min(shape_.keys, packs_ ? max_block_keys : part_keys)),
      // An odd number of cache lines spreads the rows over the cache's sets.
      score_stride_(round_up(block_keys_, 16) | 16),
      query_parts_(ceil_div(shape_.queries.count, max_task_queries)) {
  auto& steps = shape_.steps;
  adds_last_mask_ = !steps.empty() && steps.back().kind == ScoreStep::add;
  if (adds_last_mask_) steps.pop_back();
  // The softmax multiplies and adds with one rounding, which would show in a score that a mask has made huge.
  if (!steps.empty() && steps.back().kind == ScoreStep::multiply &&
      std::ranges::none_of(steps, &ScoreStep::reads_mask)) {
    last_scale_ = steps.back().number;
    steps.pop_back();
  }

  const int64_t queries = shape_.queries.count, problems = shape_.problem_count();
  while (problems * query_parts_ % threads != 0 && problems * query_parts_ < 8 * threads &&
         queries / (query_parts_ + 1) >= block_queries) {
    ++query_parts_;
  }

  const int64_t widened_rows =
      packs_ && (shape_.key_rows.narrow || shape_.value_rows.narrow) ? block_keys_ : 0;
  values_offset_ = packs_ ? aligned_bytes(packed_size(isa, shape_.depth, block_keys_)) : 0;
  widened_offset_ =
      values_offset_ + (packs_ ? aligned_bytes(packed_size(isa, block_keys_, shape_.columns)) : 0);
  scores_offset_ = widened_offset_ + aligned_bytes(widened_rows * std::max(shape_.depth, shape_.columns));
  states_offset_ = scores_offset_ + aligned_bytes(block_queries * score_stride_);
  worker_bytes_ = states_offset_ + aligned_bytes(2 * ceil_div(queries, query_parts_));
  partials_offset_ = checked_multiply(worker_bytes_, threads);
  partial_bytes_ = splits_keys_ ? aligned_bytes(queries * (2 + shape_.columns)) : 0;
  scratch_bytes_ =
      partials_offset_ + checked_multiply(partial_bytes_ * problems, ceil_div(shape_.keys, part_keys));
}

// Tasks

void Attention::run(const AttentionData& data, std::byte* scratch, ParallelFor parallel_for) const {
  const int64_t problems = shape_.problem_count();
  int64_t most_parts = 1;
  for (int64_t index = 0; splits_keys_ && index < problems; ++index)
    most_parts = std::max(most_parts, key_parts(problem_at(data, index, 0)));
  if (most_parts == 1) {
    return parallel_for(problems * query_parts_, [&](int64_t task, int worker) {
      attend(problem_at(data, task / query_parts_, task % query_parts_), scratch + worker * worker_bytes_);
    });
  }

  parallel_for(problems * most_parts, [&](int64_t task, int worker) {
    const int64_t index = task / most_parts, part = task % most_parts;
    const Problem problem = problem_at(data, index, 0);
    std::byte* const own = scratch + worker * worker_bytes_;
    if (part >= key_parts(problem)) return;
    if (key_parts(problem) == 1) return attend(problem, own);
    const Sums sums = partial_sums(index, part, scratch);
    const int64_t begin = problem.first_key + part * part_keys;
    start(problem, sums, /*with_sinks=*/false);
    add_keys(problem, sums, begin, std::min(begin + part_keys, problem.end_key), /*is_whole=*/false, own);
  });
  parallel_for(problems, [&](int64_t index, int worker) {
    const Problem problem = problem_at(data, index, 0);
    if (key_parts(problem) == 1) return;
    std::byte* const own = scratch + worker * worker_bytes_;
    const Sums sums = output_of(problem, own);
    const ScoreBlock block = block_of(sums, 0, problem.queries);
    start(problem, sums, /*with_sinks=*/true);
    for (int64_t part = 0; part < key_parts(problem); ++part) {
      const Sums partial = partial_sums(index, part, scratch);
      softmax_->merge(block, partial.states, partial.rows);
    }
    if (!softmax_->normalize(block, shape_.zero_rows)) redo_overflows(problem, sums, own);
  });
}

Attention::Problem Attention::problem_at(const AttentionData& data, int64_t index, int64_t query_part) const {
  const int64_t first = query_part * shape_.queries.count / query_parts_;
  Problem problem{.data = data, .queries = (query_part + 1) * shape_.queries.count / query_parts_ - first};
  for (size_t axis = shape_.repeats.size(); index > 0; index /= shape_.repeats[axis].count) {
    --axis;
    advance(problem.data, shape_.repeats[axis], index % shape_.repeats[axis].count);
  }
  advance(problem.data, shape_.queries, first);

  const auto* span = reinterpret_cast<const KeySpan*>(problem.data[Of::span]);
  problem.position = shape_.position + first * shape_.position_step + (span ? span->position : 0);
  problem.key_count = span ? span->count : shape_.keys;
  // Queries that fall to different tasks must meet the same blocks.
  problem.first_key = std::max<int64_t>(problem.position - shape_.left, 0);
  if (packs_) problem.first_key -= problem.first_key % block_keys_;
  const int64_t last_position = problem.position + (problem.queries - 1) * shape_.position_step;
  problem.end_key = std::min(problem.key_count, last_position + shape_.right + 1);
  return problem;
}

int64_t Attention::key_parts(const Problem& problem) const {
  return ceil_div(std::max<int64_t>(problem.end_key - problem.first_key, 1), part_keys);
}

Attention::Sums Attention::output_of(const Problem& problem, std::byte* scratch) const {
  return {reinterpret_cast<SoftmaxState*>(scratch + states_offset_), floats_at(problem.data[Of::out]),
          shape_.queries.strides[Of::out] / 4};
}

Attention::Sums Attention::partial_sums(int64_t index, int64_t key_part, std::byte* scratch) const {
  std::byte* const own =
      scratch + partials_offset_ + (key_part * shape_.problem_count() + index) * partial_bytes_;
  return {reinterpret_cast<SoftmaxState*>(own), floats_at(own) + 2 * shape_.queries.count, shape_.columns};
}

ScoreBlock Attention::block_of(const Sums& sums, int64_t first_query, int64_t queries) const {
  return {.queries = queries,
          .score_stride = score_stride_,
          .scale = last_scale_,
          .top_weight = sums.top_weight,
          .states = sums.states + first_query,
          .out = sums.rows + first_query * sums.stride,
          .out_stride = sums.stride,
          .out_columns = shape_.columns,
          .seen_step = shape_.position_step};
}

// The loop over tiles

void Attention::attend(const Problem& problem, std::byte* scratch) const {
  const Sums sums = output_of(problem, scratch);
  const bool is_whole = packs_ && !problem.data[Of::span] && !problem.data[Of::sink] &&
                        shape_.left == unbounded && shape_.right == unbounded;
  if (!is_whole) start(problem, sums, /*with_sinks=*/true);
  bool is_finite = add_keys(problem, sums, problem.first_key, problem.end_key, is_whole, scratch);
  if (!is_whole) is_finite = softmax_->normalize(block_of(sums, 0, problem.queries), shape_.zero_rows);
  if (!is_finite) redo_overflows(problem, sums, scratch);
}

/// A weighted sum of huge values can overflow where their mean does not. Such a query runs again, with
/// weights that add up to less than 1.
void Attention::redo_overflows(const Problem& problem, const Sums& sums, std::byte* scratch) const {
  const float top_weight = 0.5f / static_cast<float>(std::bit_ceil(uint64_t(problem.key_count + 1)));
  Problem query = problem;
  query.queries = 1;
  for (int64_t i = 0; i < problem.queries; ++i) {
    const Sums own{sums.states + i, sums.rows + i * sums.stride, sums.stride, top_weight};
    if (own.states->sum > 0 &&
        !std::all_of(own.rows, own.rows + shape_.columns, [](float x) { return std::isfinite(x); })) {
      start(query, own, /*with_sinks=*/true);
      add_keys(query, own, query.first_key, query.end_key, /*is_whole=*/false, scratch);
      softmax_->normalize(block_of(own, 0, 1), shape_.zero_rows);
    }
    advance(query.data, shape_.queries, 1);
    query.position += shape_.position_step;
  }
}

void Attention::start(const Problem& problem, const Sums& sums, bool with_sinks) const {
  std::byte* const sinks = with_sinks ? problem.data[Of::sink] : nullptr;
  for (int64_t i = 0; i < problem.queries; ++i) {
    const float sink = sinks ? *floats_at(sinks + i * shape_.queries.strides[Of::sink]) : -HUGE_VALF;
    sums.states[i] = {sink, sink == -HUGE_VALF ? 0.0f : sums.top_weight};
    std::fill_n(sums.rows + i * sums.stride, shape_.columns, 0.0f);
  }
}

/// If `is_whole`, every query sees all the keys and nothing else. The first block then starts the sums, and
/// the last one normalises them while they are in the cache; the result then tells whether they are finite.
bool Attention::add_keys(const Problem& problem, const Sums& sums, int64_t begin, int64_t end, bool is_whole,
                         std::byte* scratch) const {
  bool is_finite = true;
  for (int64_t key = begin; key < end; key += block_keys_) {
    const int64_t keys = std::min(block_keys_, problem.key_count - key);
    if (packs_) pack(problem, key, keys, scratch);
    for (int64_t query = 0; query < problem.queries; query += block_queries) {
      ScoreBlock block = block_of(sums, query, std::min(block_queries, problem.queries - query));
      const int64_t position = problem.position + query * shape_.position_step - key;
      block.first_seen = position - shape_.left;
      block.end_seen = position + shape_.right + 1;
      const int64_t needed = block.end_seen + (block.queries - 1) * shape_.position_step;
      if (needed <= 0 || block.first_seen >= keys) continue;
      block.keys = std::min(keys, round_up(needed, panels_->panel_width));
      block.scores = floats_at(scratch + scores_offset_);
      block.is_first = is_whole && key == 0;
      packs_ ? add_packed(problem, block, query, key, scratch) : add_unpacked(problem, block, key);
      if (is_whole && key + keys == end) is_finite &= softmax_->normalize(block, shape_.zero_rows);
    }
  }
  return is_finite;
}

// One tile

/// Some keys or values: first those that are in the storage type, and then the recent ones in f32.
std::array<StoredRows, 2> Attention::rows_of(const Problem& problem, bool values, int64_t key,
                                             int64_t count) const {
  const KeyValueLayout& layout = values ? shape_.value_rows : shape_.key_rows;
  const int64_t size = values ? shape_.columns : shape_.depth;
  const int64_t stored = std::clamp<int64_t>(layout.first_recent - key, 0, count);
  const int64_t skipped = stored < count ? key + stored - layout.first_recent : 0;
  return {{{problem.data[Of::k + values] + key * layout.stride, stored, size, layout.stride,
            floats_at(problem.data[Of::k_scales + values])},
           {problem.data[Of::recent_k + values] + skipped * layout.recent_stride, count - stored, size,
            layout.recent_stride}}};
}

/// The same as an f32 matrix: where they lie, or else widened in the scratch memory.
MatrixView Attention::read(const Problem& problem, bool values, int64_t key, int64_t count,
                           std::byte* scratch) const {
  const KeyValueLayout& layout = values ? shape_.value_rows : shape_.key_rows;
  const auto [stored, recent] = rows_of(problem, values, key, count);
  if (!layout.narrow) return {stored.data, layout.stride / 4, layout.element_stride};

  float* const widened = floats_at(scratch + widened_offset_);
  const int64_t size = stored.columns;
  layout.narrow->widen(widened, stored);
  for (int64_t i = 0; i < recent.rows; ++i)
    std::memcpy(widened + (stored.rows + i) * size, recent.data + i * recent.stride, size * sizeof(float));
  return {widened, size, 1};
}

void Attention::pack(const Problem& problem, int64_t key, int64_t count, std::byte* scratch) const {
  if (shape_.depth > 0) {
    MatrixView keys = read(problem, /*values=*/false, key, count, scratch);
    std::swap(keys.row_stride, keys.column_stride);
    pack_matrix(isa_, floats_at(scratch), keys, 1, shape_.depth, count);
  }
  const MatrixView values = read(problem, /*values=*/true, key, count, scratch);
  pack_matrix(isa_, floats_at(scratch + values_offset_), values, 1, count, shape_.columns);
}

/// Turns the block's products into weights.
void Attention::weigh(const Problem& problem, ScoreBlock block, int64_t query, int64_t key) const {
  size_t mask = Of::mask;
  const auto mask_at = [&](int64_t element_size) {
    return problem.data[mask] + query * shape_.queries.strides[mask] + key * element_size;
  };
  for (const ScoreStep step : shape_.steps) {
    if (step.reads_mask()) {
      softmax_->apply(block, step, mask_at(step.kind == ScoreStep::add ? 4 : 1),
                      shape_.queries.strides[mask]);
      ++mask;
    } else {
      softmax_->apply(block, step, nullptr, 0);
    }
  }
  if (adds_last_mask_) {
    block.mask = floats_at(mask_at(4));
    block.mask_stride = shape_.queries.strides[mask] / 4;
  }
  softmax_->weigh(block);
}

void Attention::add_packed(const Problem& problem, const ScoreBlock& block, int64_t query, int64_t key,
                           std::byte* scratch) const {
  Address q_rows[block_queries], score_rows[block_queries], out_rows[block_queries];
  for (int64_t i = 0; i < block.queries; ++i) {
    q_rows[i] = reinterpret_cast<Address>(problem.data[Of::q] + (query + i) * shape_.queries.strides[Of::q]);
    score_rows[i] = reinterpret_cast<Address>(block.scores + i * score_stride_);
    out_rows[i] = reinterpret_cast<Address>(block.out + i * block.out_stride);
  }
  multiply({.rows = block.queries, .depth = shape_.depth, .a = q_rows, .out = score_rows}, floats_at(scratch),
           shape_.depth, block.keys);
  weigh(problem, block, query, key);
  multiply({.rows = block.queries,
            .depth = block.keys,
            .a = score_rows,
            .out = out_rows,
            .resume = !block.is_first},
           floats_at(scratch + values_offset_), std::min(block_keys_, problem.key_count - key),
           shape_.columns);
}

void Attention::add_unpacked(const Problem& problem, const ScoreBlock& block, int64_t key) const {
  const RowKernels& wide = kernels<RowKernels>(isa_);
  for (const bool values : {false, true}) {
    const RowKernels* const narrow = (values ? shape_.value_rows : shape_.key_rows).narrow;
    const RowKernels* reader = narrow ? narrow : &wide;
    float* scores = block.scores;
    for (const StoredRows& rows : rows_of(problem, values, key, block.keys)) {
      if (values) {
        reader->accumulate({block.queries, scores, score_stride_, block.out, block.out_stride}, rows);
      } else {
        reader->dot({block.queries, floats_at(problem.data[Of::q]), shape_.queries.strides[Of::q] / 4, scores,
                     score_stride_},
                    rows);
      }
      scores += rows.rows;
      reader = &wide;
    }
    if (!values) weigh(problem, block, 0, key);
  }
}

void Attention::multiply(PanelGemm product, const float* packed, int64_t packed_depth,
                         int64_t columns) const {
  for (; product.column < columns; product.column += panels_->panel_width) {
    product.columns = std::min<int64_t>(columns - product.column, panels_->panel_width);
    product.panel = packed + product.column * packed_depth;
    panels_->multiply(product);
  }
}

}  // namespace lissom
