// Attention in f32, in tiles of queries and keys, so that the scores never leave the cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/function.h"
#include "base/threads/thread_pool.h"
#include "kernels/attention/attention_shape.h"
#include "kernels/gemm/float/microkernel.h"

namespace lissom {

/// Attention cut into tasks. A task takes some of a problem's queries or, if those are few, a part of its
/// keys. The parts have a fixed length and are merged in order, so a result's bits depend neither on the
/// number of threads, nor on the other sequences of the batch, nor on the unused rows of a cache.
class Attention {
 public:
  /// Runs `count` tasks in any order, with workers that are numbered below the plan's `threads`.
  using ParallelFor = FunctionRef<void(int64_t count, Task task)>;

  Attention(Isa isa, AttentionShape shape, int threads);

  /// For all threads together.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(const AttentionData& data, std::byte* scratch, ParallelFor parallel_for) const;

 private:
  struct Problem;
  struct Sums;

  Problem problem_at(const AttentionData& data, int64_t index, int64_t query_part) const;
  int64_t key_parts(const Problem& problem) const;
  Sums output_of(const Problem& problem, std::byte* scratch) const;
  Sums partial_sums(int64_t index, int64_t key_part, std::byte* scratch) const;
  ScoreBlock block_of(const Sums& sums, int64_t first_query, int64_t queries) const;

  void attend(const Problem& problem, std::byte* scratch) const;
  void start(const Problem& problem, const Sums& sums, bool with_sinks) const;
  void redo_overflows(const Problem& problem, const Sums& sums, std::byte* scratch) const;
  bool add_keys(const Problem& problem, const Sums& sums, int64_t begin, int64_t end, bool is_whole,
                std::byte* scratch) const;

  std::array<StoredRows, 2> rows_of(const Problem& problem, bool values, int64_t key, int64_t count) const;
  MatrixView read(const Problem& problem, bool values, int64_t key, int64_t count, std::byte* scratch) const;
  void pack(const Problem& problem, int64_t key, int64_t count, std::byte* scratch) const;
  void weigh(const Problem& problem, ScoreBlock block, int64_t query, int64_t key) const;
  void add_packed(const Problem& problem, const ScoreBlock& block, int64_t query, int64_t key,
                  std::byte* scratch) const;
  void add_unpacked(const Problem& problem, const ScoreBlock& block, int64_t key) const;
  void multiply(PanelGemm product, const float* packed, int64_t packed_depth, int64_t columns) const;

  Isa isa_;
  const F32GemmKernels* panels_;
  const OnlineSoftmaxKernels* softmax_;
  AttentionShape shape_;  // without the last steps, which the softmax takes on its way:
  float last_scale_ = 1;
  bool adds_last_mask_ = false;
  bool packs_;  // the keys and values, which does not pay for a few queries
  bool splits_keys_;
  int64_t block_keys_;
  int64_t score_stride_;
  int64_t query_parts_;
  // Offsets in a worker's scratch memory, which starts with the packed keys.
  int64_t values_offset_, widened_offset_, scores_offset_, states_offset_, worker_bytes_;
  // The partial sums of the key parts follow the memory of all the workers.
  int64_t partials_offset_, partial_bytes_, scratch_bytes_;
};

}  // namespace lissom
