// GroupedMatMul: each token times the matrices of the experts that it chose.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "kernels/simd/dispatch.h"
#include "ops/attention/heads.h"
#include "ops/core/preparation.h"
#include "ops/elementwise/program.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

enum GroupedInput : size_t { tokens, weights, choices, bias };

/// The matrices, each [depth, columns], in a row-major stack.
struct Experts {
  Experts(const Node& node, const Shape& shape)
      : transposed(is_set(node, "transB")),
        count(shape[0]),
        depth(shape[1 + transposed]),
        columns(shape[2 - transposed]) {}

  int64_t offset(int64_t expert, int64_t row, int64_t column) const {
    return expert * depth * columns + (transposed ? column * depth + row : row * columns + column);
  }
  MatrixView view(const void* floats, int64_t expert, int64_t column) const {
    return {static_cast<const std::byte*>(floats) + offset(expert, 0, column) * sizeof(float),
            offset(0, 1, 0), offset(0, 0, 1)};
  }
  int64_t packed_stride() const { return round_up(packed_size(active_isa(), depth, columns), 16); }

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
  const Experts experts(op.node, stack->shape());
  const std::string layout = format_text("experts {} {}", name_of(active_isa()), experts.transposed);
  return op.pack(weights, layout, experts.count * experts.packed_stride() * sizeof(float), [&](void* packed) {
    const Tensor floats = stack->type() == f32 ? *stack : converted(*stack, f32);
    for (int64_t i = 0; i < experts.count; ++i) {
      pack_matrix(active_isa(), static_cast<float*>(packed) + i * experts.packed_stride(),
                  experts.view(floats.data(), i, 0), 1, experts.depth, experts.columns);
    }
  });
}

struct GroupedProduct {
  Experts experts;
  int64_t rows, rows_per_token;  // of the result
  const float* packed;
  Ref x, w, indices, biases, y;

  void run_in_f64(const Run& run) const {
    for (int64_t row = 0; row < rows; ++row) {
      run.check_cancelled();
      const int64_t expert = run.data<int64_t>(indices)[row];
      for (int64_t j = 0; j < experts.columns; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < experts.depth; ++k)
          sum += run.data<double>(x)[row / rows_per_token * experts.depth + k] *
                 run.data<double>(w)[experts.offset(expert, k, j)];
        run.data<double>(y)[row * experts.columns + j] =
            biases ? sum + run.data<double>(biases)[expert * experts.columns + j] : sum;
      }
    }
  }

  /// Multiplies the rows that chose an expert by one panel of its matrix, which is packed only if some did.
  void run_panel(const Run& run, int64_t expert, int64_t column, float* space) const {
    constexpr int64_t block_rows = 48;
    const PanelKernels& panels = kernels<PanelKernels>();
    Address a[block_rows], out[block_rows];
    const Epilogue epilogue{.bias = biases ? run.data<float>(biases) + expert * experts.columns : nullptr};
    PanelProduct product{
        .columns = std::min<int64_t>(experts.columns - column, panels.panel_width),
        .depth = experts.depth,
        .a = a,
        .panel = packed ? packed + expert * experts.packed_stride() + column * experts.depth : nullptr,
        .out = out,
        .column = column,
        .epilogue = &epilogue};
    for (int64_t row = 0; row < rows;) {
      for (product.rows = 0; row < rows && product.rows < block_rows; ++row) {
        if (run.data<int64_t>(indices)[row] != expert) continue;
        a[product.rows] =
            reinterpret_cast<Address>(run.data<float>(x) + row / rows_per_token * experts.depth);
        out[product.rows++] = reinterpret_cast<Address>(run.data<float>(y) + row * experts.columns);
      }
      if (product.rows == 0) return;
      if (!product.panel && experts.depth > 0) {
        panels.pack(space, experts.view(run.data(w), expert, column), 1, experts.depth, product.columns);
        product.panel = space;
      }
      panels.multiply(product);
    }
  }
};

void bind_grouped_matmul(Binding& op) {
  const ElementType type = lane_type(op.type(tokens));
  const Experts experts(op.node, op.shape(weights));
  const float* packed = op.prepared<float>();
  const GroupedProduct product{.experts = experts,
                               .rows = op.strided_input(choices).size(),
                               .rows_per_token = op.shape(choices)[1],
                               .packed = packed,
                               .x = op.input_as(tokens, type).ref,
                               .w = packed ? Ref() : op.input_as(weights, type).ref,
                               .indices = op.input_as(choices, i64).ref,
                               .biases = op.input_as(bias, type).ref,
                               .y = op.output_as(0, type).ref};
  const double flops =
      2 * static_cast<double>(product.rows * experts.columns) * static_cast<double>(experts.depth);
  const int threads = op.threads_for(flops / 20);
  const int64_t width = kernels<PanelKernels>().panel_width, space = packed ? 0 : width * experts.depth;
  op.step(
      [=, scratch = op.temporary(f32, {threads, space}).ref](Run& run) {
        for (const int64_t index : std::span(run.data<int64_t>(product.indices), product.rows))
          check(index >= 0 && index < experts.count, "index {} is out of range for {} groups", index,
                experts.count);
        if (type == f64) return product.run_in_f64(run);
        const int64_t panels = ceil_div(experts.columns, width);
        run.parallel_for(threads, experts.count * panels, [&](int64_t task, int worker) {
          product.run_panel(run, task / panels, task % panels * width,
                            run.data<float>(scratch) + worker * space);
        });
      },
      flops);
}

}  // namespace

extern const Operator op_GroupedMatMul = {
    .name = "GroupedMatMul",
    .versions = "29",
    .inputs = "input:T weights:T group_indices:Tind bias:T?",
    .outputs = "output:T",
    .types = "T=floats Tind=int32|int64",
    .attributes = "transB:int=0",
    .infer = infer_grouped_matmul,
    .bind = bind_grouped_matmul,
    .prepare = prepare_experts,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
