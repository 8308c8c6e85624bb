// GroupedMatMul: each token times the matrices of the experts that it chose.

#include <span>
#include <string>

#include "base/arithmetic.h"
#include "ops/attention/heads.h"
#include "ops/core/preparation.h"
#include "ops/elementwise/program.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

enum GroupedInput : size_t { tokens, weights, choices, bias };

/// The matrices, each [depth, columns], in a row-major stack.
struct ExpertStack {
  ExpertStack(const Node& node, const Shape& shape)
      : transposed(is_set(node, "transB")),
        count(shape[0]),
        depth(shape[1 + transposed]),
        columns(shape[2 - transposed]) {}

  int64_t offset(int64_t expert, int64_t row, int64_t column) const {
    return expert * depth * columns + (transposed ? column * depth + row : row * columns + column);
  }
  int64_t packed_stride(const MicroKernel& kernel) const {
    return round_up(kernel.packed_bytes(depth, columns), 64);
  }

  bool transposed;
  int64_t count, depth, columns;
};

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

std::shared_ptr<const void> prepare_experts(Preparation& op) {
  const Tensor* stack = op.constant(weights);
  if (!stack || stack->rank() != 3 || stack->size() == 0 || !computes_in_f32(stack->type())) return nullptr;
  const ExpertStack experts(op.node, stack->shape());
  const MicroKernel& kernel = float_microkernels(stack->type()).packer();
  const std::string layout =
      format_text("experts {} {} {}", name_of(kernel.isa), kernel.layout, experts.transposed);
  const int64_t stride = experts.packed_stride(kernel);
  return op.pack(weights, layout, checked_multiply(experts.count, stride), [&](void* packed) {
    for (int64_t i = 0; i < experts.count; ++i) {
      const void* matrix =
          static_cast<const std::byte*>(stack->data()) + experts.offset(i, 0, 0) * size_of(stack->type());
      kernel.pack(static_cast<std::byte*>(packed) + i * stride,
                  {{matrix, experts.offset(0, 1, 0), experts.offset(0, 0, 1)},
                   stack->type(),
                   experts.depth,
                   experts.columns});
    }
  });
}

/// The operands of one node, in the type that it computes in.
struct GroupedOperands {
  ExpertStack experts;
  int64_t rows, rows_per_token;  // of the result
  Ref x, w, indices, biases, y;

  const int64_t* checked_indices(const Run& run) const {
    for (const int64_t index : std::span(run.data<int64_t>(indices), rows))
      check(index >= 0 && index < experts.count, "index {} is out of range for {} groups", index,
            experts.count);
    return run.data<int64_t>(indices);
  }

  void multiply_in_f64(const Run& run) const {
    const int64_t* chosen = checked_indices(run);
    for (int64_t row = 0; row < rows; ++row) {
      run.check_cancelled();
      for (int64_t j = 0; j < experts.columns; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < experts.depth; ++k)
          sum += run.data<double>(x)[row / rows_per_token * experts.depth + k] *
                 run.data<double>(w)[experts.offset(chosen[row], k, j)];
        run.data<double>(y)[row * experts.columns + j] =
            biases ? sum + run.data<double>(biases)[chosen[row] * experts.columns + j] : sum;
      }
    }
  }
};

void bind_grouped_matmul(Binding& op) {
  const ElementType type = lane_type(op.type(tokens));
  const ExpertStack experts(op.node, op.shape(weights));
  const void* packed = op.prepared<void>();
  const GroupedOperands operands{.experts = experts,
                                 .rows = op.strided_input(choices).size(),
                                 .rows_per_token = op.shape(choices)[1],
                                 .x = op.input_as(tokens, type).ref,
                                 .w = packed ? Ref() : op.input_as(weights, type).ref,
                                 .indices = op.input_as(choices, i64).ref,
                                 .biases = op.input_as(bias, type).ref,
                                 .y = op.output_as(0, type).ref};
  GemmPart part{GemmShape::of_matrices(operands.rows, experts.depth, experts.columns)};
  GemmShape& shape = part.shape;
  const double operations = shape.operations();
  if (type == f64) return op.step([=](Run& run) { operands.multiply_in_f64(run); }, operations);

  const MicroKernels kernels = float_microkernels(packed ? op.type(weights) : f32);
  shape.experts = {
      experts.count,
      packed ? experts.packed_stride(kernels.packer()) : experts.offset(1, 0, 0) * int64_t{sizeof(float)},
      operands.rows_per_token};
  shape.b_is_packed = packed != nullptr;
  shape.b_row_stride = experts.offset(0, 1, 0);
  shape.b_column_stride = experts.offset(0, 0, 1);
  op.step(
      [=, gemm = GemmStep(op, kernels, {&part, 1})](Run& run) {
        gemm.run(run, {.a = run.data(operands.x),
                       .b = packed ? packed : run.data(operands.w),
                       .out = run.data(operands.y),
                       .epilogue = {.bias = run.data<float>(operands.biases)},
                       .experts = operands.checked_indices(run)});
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
    .prepare = prepare_experts,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
