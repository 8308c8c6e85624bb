// Softmax(scale * Q Kt + mask) V in f32, in blocks, so that the scores never leave the cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/attention/online_softmax.h"
#include "kernels/gemm/f32_microkernel.h"
#include "lissom/small_vector.h"

namespace lissom {

/// One stride for each member of AttentionData, in its elements.
struct AttentionStrides {
  int64_t q, k, v, mask, out;
  int64_t span = 0, sink = 0, position = 0;
};

/// What is known of one sequence only when it runs.
struct KeySpan {
  int64_t position;  // of its first query among the keys
  int64_t count;     // of its keys: later ones are never read
};

/// A side of a window that no sequence reaches.
inline constexpr int64_t unbounded = int64_t{1} << 60;

/// An axis of heads or of the batch. Heads that share keys and values are an axis where their strides are 0.
struct AttentionRepeat {
  int64_t count;
  AttentionStrides strides;
};

/// Q is [queries, depth], Kt is [depth, keys], V is [keys, columns]. No size but `depth` may be 0.
/// The elements of a row are consecutive in Q, in the mask and in the result.
struct AttentionShape {
  int64_t queries, depth, keys, columns;
  AttentionStrides row_strides;
  int64_t k_column_stride, v_column_stride;
  SmallVector<AttentionRepeat, 3> repeats;
  float scale = 1;
  /// If positive, scaled products become softcap * tanh(product / softcap) before the mask is added.
  float softcap = 0;
  /// The query at position p sees the keys from p - left to p + right.
  int64_t left = unbounded, right = unbounded;
  ZeroRows zero_rows = ZeroRows::none;

  int64_t repeat_count() const;
  double flops() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct AttentionData {
  const float* q;
  const float* k;
  const float* v;
  const float* mask;  // may be null
  float* out;
  const KeySpan* span = nullptr;
  const float* sink = nullptr;  // the score of one more key, whose value is zero
  int64_t position = 0;         // of the first query, added to the span's
};

/// Attention cut into independent tasks, each some queries of one head.
class Attention {
 public:
  Attention(Isa isa, const AttentionShape& shape, int threads);

  int64_t task_count() const { return shape_.repeat_count() * query_parts_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Runs the tasks from `begin` up to `end`.
  void run(const AttentionData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  AttentionData operands_of(AttentionData data, int64_t repeat, int64_t first_query) const;
  void attend(const AttentionData& data, int64_t queries, std::byte* scratch) const;
  void start_from_sinks(const AttentionData& data, int64_t queries, SoftmaxState* states) const;
  void weigh(ScoreBlock block) const;
  void add_packed(const ScoreBlock& block, const float* q, const float* keys, const float* values,
                  int64_t packed_keys) const;
  void add_unpacked(const ScoreBlock& block, const float* q, const float* keys, const float* values) const;
  void multiply(PanelProduct product, const float* packed, int64_t packed_depth, int64_t columns) const;

  Isa isa_;
  const PanelKernels* panels_;
  const OnlineSoftmaxKernels* softmax_;
  AttentionShape shape_;
  bool packs_;  // the keys and values, which does not pay for a few queries
  int64_t block_keys_;
  int64_t score_stride_;
  int64_t query_parts_;
  // Offsets in the scratch memory, which starts with the packed keys.
  int64_t values_offset_, scores_offset_, states_offset_, scratch_bytes_;
};

}  // namespace lissom
