// GroupedMatMul: each token times the matrices of the experts that it chose.

#include <algorithm>
#include <span>

#include "ops/attention/heads.h"
#include "ops/core/preparation.h"
#include "ops/elementwise/program.h"
#include "ops/experts/expert_gemm.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

enum GroupedInput : size_t { tokens, weights, choices, bias };

ExpertStack stack_of(const Shape& shape, bool transposed) {
  return {shape[0], shape[1 + transposed], shape[2 - transposed]};
}

void infer_grouped_matmul(Inference& op) {
  const bool transposed = is_set(op.node, "transB");
  const Dims &x = dims_of_rank(op, tokens, 2), &w = dims_of_rank(op, weights, 3);
  const Dim chosen = dims_of_rank(op, choices, 2)[1], columns = w[2 - transposed];
  check(may_equal(x[1], w[1 + transposed]), "the input has {} columns, but the weights need {}", x[1],
        w[1 + transposed]);
  check_dims(op, choices, {x[0], chosen});
  check_dims(op, bias, {w[0], columns});
  op.set_dims(0, {x[0], chosen, columns});
}

std::shared_ptr<const void> prepare_grouped_matmul(Preparation& op) {
  const Tensor* given = op.constant(weights);
  if (!given || given->rank() != 3) return nullptr;
  const bool transposed = is_set(op.node, "transB");
  return pack_float_experts(op, weights, stack_of(given->shape(), transposed), transposed);
}

/// The operands of one node, in the type that it computes in.
struct GroupedOperands {
  ExpertStack experts;
  int64_t rows, rows_per_token;  // of the result
  Ref x, indices, biases, y;

  const int64_t* checked_indices(const Run& run) const {
    for (const int64_t index : std::span(run.data<int64_t>(indices), rows))
      check(index >= 0 && index < experts.count, "index {} is out of range for {} groups", index,
            experts.count);
    return run.data<int64_t>(indices);
  }

  void multiply_in_f64(const Run& run, const double* w, bool transposed) const {
    const int64_t* chosen = checked_indices(run);
    for (int64_t row = 0; row < rows; ++row) {
      run.check_cancelled();
      const double* matrix = w + chosen[row] * experts.depth * experts.columns;
      for (int64_t j = 0; j < experts.columns; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < experts.depth; ++k)
          sum += run.data<double>(x)[row / rows_per_token * experts.depth + k] *
                 matrix[transposed ? j * experts.depth + k : k * experts.columns + j];
        run.data<double>(y)[row * experts.columns + j] =
            biases ? sum + run.data<double>(biases)[chosen[row] * experts.columns + j] : sum;
      }
    }
  }
};

void bind_grouped_matmul(Binding& op) {
  const ElementType type = lane_type(op.type(tokens));
  const bool transposed = is_set(op.node, "transB");
  const ExpertStack experts = stack_of(op.shape(weights), transposed);
  const int64_t rows = op.strided_input(choices).size();
  const GroupedOperands operands{.experts = experts,
                                 .rows = rows,
                                 .rows_per_token = op.shape(choices)[1],
                                 .x = op.input_as(tokens, type).ref,
                                 .indices = op.input_as(choices, i64).ref,
                                 .biases = op.input_as(bias, type).ref,
                                 .y = op.output_as(0, type).ref};
  if (type == f64) {
    return op.step([=, w = op.input(weights).ref](
                       Run& run) { operands.multiply_in_f64(run, run.data<double>(w), transposed); },
                   GemmShape::of_matrices(rows, experts.depth, experts.columns).operations());
  }
  OwnedExpertGemm gemm =
      float_expert_gemm(op, weights, experts, transposed, op.prepared<void>(), rows, operands.biases);
  const ExpertSorter sorter(op, rows, *gemm, *gemm);
  const double operations = gemm->operations();
  op.step(
      [=, gemm = std::move(gemm)](Run& run) {
        sorter.for_each_wave(run, operands.checked_indices(run), [&](const Wave& wave) {
          gemm->multiply(run, wave, [&](int64_t row) {
            return run.data<float>(operands.x) + wave.origins[row] / operands.rows_per_token * experts.depth;
          });
          for (int64_t row = 0; row < std::ssize(wave.origins); ++row) {
            std::copy_n(gemm->result(run, row), experts.columns,
                        run.data<float>(operands.y) + wave.origins[row] * experts.columns);
          }
        });
      },
      operations);
}

}  // namespace

extern const Operator op_GroupedMatMul = {
    .name = "GroupedMatMul",
    .versions = "29",
    .inputs = "input:T weights:T group_indices:Tind bias:T?",
    .outputs = "output:T",
    .types = "T=floats Tind=int32|int64",
    .attributes = "transB:int=0",
    .narrow_inputs = "weights:constant",
    .infer = infer_grouped_matmul,
    .bind = bind_grouped_matmul,
    .prepare = prepare_grouped_matmul,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
