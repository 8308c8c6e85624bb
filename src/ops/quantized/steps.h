// Emitting the steps that run the 8-bit product.
#pragma once

#include "base/arithmetic.h"
#include "kernels/gemm/int8/gemm.h"
#include "ops/core/binding.h"
#include "ops/core/preparation.h"

namespace lissom {

/// The parts of Int8Epilogue, each of which may be absent. They are row-major, with scales in f32. A zero
/// or a scale has one element, or one for each row (of A) or column (of B) of each repeat.
struct IntegerTerms {
  Operand a_zero, a_scale;
  Operand b_zero, b_scale;
  Operand y_zero, y_scale;  // both or neither; they replace the coding in `fixed`
  Operand bias;             // i32 or f32, for each column of each repeat
  Operand residual;
  /// Its factor, its activation and its requantisation.
  Int8Epilogue fixed;
};

/// Packed matrices that `prepare` has made, or else that lie in a buffer.
struct IntegerWeights {
  const std::byte* prepared = nullptr;
  Ref ref;
  bool is_signed = true;
};

/// Packs an input if it is a constant matrix of bytes, stored as [columns, depth] if `transposed`.
std::shared_ptr<const void> prepare_integer_matrix(Preparation& op, size_t input, bool transposed);

/// Emits a step that packs each matrix of an operand [count, depth, columns].
IntegerWeights pack_matrices(Binding& op, const Operand& matrices);

/// The data of a product as a step keeps it.
class IntegerRefs {
 public:
  IntegerRefs(const Operand& a, const IntegerWeights& b, const IntegerTerms& terms, const Operand& out);
  Int8GemmData in(const Run& run) const;

 private:
  Int8GemmData fixed_;
  Ref a_, b_, out_, residual_, a_zero_, a_scale_, b_zero_, b_scale_, y_zero_, y_scale_, integer_bias_, bias_;
};

/// `Plan` is Int8Gemm or Int8Depthwise.
template <class Plan>
void emit_integer_plan(Binding& op, Plan&& made, int threads, const IntegerRefs& refs, double operations) {
  const int64_t bytes = made.scratch_bytes();
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, plan = std::forward<Plan>(made)](Run& run) {
        const Int8GemmData data = refs.in(run);
        run.parallel_ranges(threads, plan.task_count(), 1, [&](int64_t begin, int64_t end, int worker) {
          plan.run(data, begin, end, run.data(scratch) + worker * bytes);
        });
      },
      operations);
}

void emit_int8_gemm(Binding& op, Int8GemmShape shape, const Operand& a, const IntegerWeights& b,
                    const IntegerTerms& terms, const Operand& out);

}  // namespace lissom
