// GEMMs in which each row chooses its matrix B from a stack, in any weight format.
//
// The rows are sorted by expert, so a micro-kernel meets dense rows that share one matrix. They are
// multiplied a few hundred at a time, so the working memory does not grow with their number.
#pragma once

#include <memory>
#include <span>

#include "ops/weight_only/steps.h"

namespace lissom {

/// Consecutive rows of a wave that chose one expert.
struct ExpertBlock {
  int64_t expert, first, rows;
};

/// The sorted rows that are multiplied together.
struct Wave {
  std::span<const ExpertBlock> blocks;
  /// The number that each row had before sorting.
  std::span<const int64_t> origins;
  /// The expert of each row, by that number.
  const int64_t* experts;
};

/// A stack of matrices, each [depth, columns].
struct ExpertStack {
  int64_t count, depth, columns;
};

struct ExpertWeights {
  /// Floats are in the member `quantized`.
  PackedWeightOnly b;
  int64_t b_bytes = 0;  // from one matrix to the next
  /// In f32, and optional: [count, columns], and a factor for each matrix.
  Ref bias, factors;
};

class ExpertGemm;
/// Steps own their GEMMs through this, because copying a plan takes much code.
using OwnedExpertGemm = std::unique_ptr<const ExpertGemm>;

class ExpertGemm {
 public:
  /// `shape` is that of all rows times one matrix. Its depth may exceed the stack's: rows are then padded.
  ExpertGemm(Binding& op, const MicroKernels& kernels, GemmShape&& shape, const ExpertStack& stack,
             const ExpertWeights& weights);

  /// For Binding::step.
  double operations() const { return operations_; }
  /// Asks for each row of A once, on any thread.
  void multiply(const Run& run, const Wave& wave, FunctionRef<const float*(int64_t row)> row_of_a) const;
  /// A row of the last wave.
  float* result(const Run& run, int64_t row) const {
    return run.data<float>(results_) + row * plan_.shape().out_steps[3];
  }

 private:
  friend class ExpertSorter;

  void load_row(const Run& run, const Wave& wave, int64_t row, const float* source) const;

  ExpertStack stack_;
  ExpertWeights weights_;
  double operations_;
  double row_nanoseconds_ = 0;
  GemmPlan plan_;  // of the largest wave
  int threads_, loading_threads_;
  Ref rows_, converted_rows_, results_, scratch_;
};

class ExpertSorter {
 public:
  /// For waves that both GEMMs take.
  ExpertSorter(Binding& op, int64_t rows, const ExpertGemm& first, const ExpertGemm& second);

  /// Visits the rows in the order of their experts, which must be in range. Leaves out those that have a
  /// negative one.
  void for_each_wave(const Run& run, const int64_t* experts, FunctionRef<void(const Wave&)> visit) const;

 private:
  int64_t rows_, expert_count_, block_rows_;
  int64_t enough_rows_;  // for a wave
  Ref order_, ends_, blocks_;
};

// For weights in f32, f16 or bf16 that lie as [count, depth, columns] or, if `transposed`, with the last two
// axes swapped.

/// Null unless the input is such a constant.
std::shared_ptr<const void> pack_float_experts(Preparation& op, size_t input, const ExpertStack& stack,
                                               bool transposed);
/// `packed` is what that returned.
OwnedExpertGemm float_expert_gemm(Binding& op, size_t input, const ExpertStack& stack, bool transposed,
                                  const void* packed, int64_t rows, Ref bias);

}  // namespace lissom
