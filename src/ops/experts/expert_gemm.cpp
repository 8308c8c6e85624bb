#include "ops/experts/expert_gemm.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/elementwise/unary.h"
#include "ops/core/preparation.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr int64_t most_wave_rows = 264;
/// A shorter wave stays in a nearer cache, but threads must wait for each other after each.
constexpr int64_t wave_rows_per_thread = 32;
constexpr int64_t wave_tasks_per_thread = 16;

/// The micro-kernel is the best one for rows that spread evenly over the experts.
GemmPlan plan_of_wave(const MicroKernels& kernels, GemmShape& shape, int64_t experts,
                      double& row_nanoseconds) {
  const int64_t rows = shape.rows();
  shape.columns = std::max<int64_t>(shape.columns, 1);
  shape.grid[3] = ceil_div(rows, std::max<int64_t>(experts, 1));
  const MicroKernel& kernel = kernels.choose(shape);
  row_nanoseconds = kernel.nanoseconds(shape) / static_cast<double>(shape.grid[3]);
  shape.grid[3] = std::min(rows, most_wave_rows);
  // Rows that lie a power of two apart would share a few sets of the caches.
  for (int64_t* step : {&shape.a_steps[3], &shape.out_steps[3]}) *step = (ceil_div(*step, 16) | 1) * 16;
  return {kernel, std::move(shape), 1};
}

int64_t packed_expert_bytes(const MicroKernel& kernel, const ExpertStack& stack) {
  return round_up(kernel.packed_bytes(stack.depth, stack.columns), 64);
}

}  // namespace

ExpertGemm::ExpertGemm(Binding& op, const MicroKernels& kernels, GemmShape&& shape, const ExpertStack& stack,
                       const ExpertWeights& weights)
    : stack_(stack),
      weights_(weights),
      operations_(shape.operations()),
      plan_(plan_of_wave(kernels, shape, stack.count, row_nanoseconds_)) {
  const int64_t rows = plan_.shape().rows();
  threads_ = op.threads_for(row_nanoseconds_ * static_cast<double>(rows));
  // A row may have to be activated and quantised.
  loading_threads_ = op.threads_for(2 * static_cast<double>(rows * stack.depth));
  rows_ = op.scratch(checked_multiply(4 * rows, plan_.shape().a_steps[3]));
  converted_rows_ = op.scratch(plan_.shared_bytes());
  results_ = op.scratch(checked_multiply(4 * rows, plan_.shape().out_steps[3]));
  scratch_ = op.scratch(checked_multiply(plan_.scratch_bytes(), threads_));
}

void ExpertGemm::load_row(const Run& run, const Wave& wave, int64_t row, const float* source) const {
  const MicroKernel& kernel = plan_.kernel();
  const int64_t depth = plan_.shape().depth;
  if (!kernel.convert_row || weights_.factors || depth > stack_.depth) {
    UnaryOperation scaling;
    if (weights_.factors)
      scaling = {Unary::affine, run.data<float>(weights_.factors)[wave.experts[wave.origins[row]]]};
    float* const copy = run.data<float>(rows_) + row * plan_.shape().a_steps[3];
    kernels<UnaryKernels>(kernel.isa).apply(scaling, copy, 0, source, 0, 1, stack_.depth);
    std::fill(copy + stack_.depth, copy + depth, 0.0f);
    source = copy;
  }
  if (kernel.convert_row) kernel.convert_row(plan_, run.data(converted_rows_), row, source);
}

void ExpertGemm::multiply(const Run& run, const Wave& wave,
                          FunctionRef<const float*(int64_t)> row_of_a) const {
  run.parallel_ranges(loading_threads_, std::ssize(wave.origins), 1, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) load_row(run, wave, row, row_of_a(row));
  });
  const int64_t blocks = std::ssize(wave.blocks), scratch_bytes = plan_.scratch_bytes();
  const int64_t panels = ceil_div(stack_.columns, plan_.kernel().tile.columns);
  const int64_t ranges = std::min(panels, ceil_div(wave_tasks_per_thread * threads_, blocks));
  run.parallel_for(threads_, blocks * ranges, [&](int64_t task, int worker) {
    const auto& [expert, first, rows] = wave.blocks[task / ranges];
    const float* const bias =
        weights_.bias ? run.data<float>(weights_.bias) + expert * stack_.columns : nullptr;
    plan_.run({.plan = plan_,
               .data = {.a = run.data(rows_),
                        .b = weights_.b.quantized.data<std::byte>(run) + expert * weights_.b_bytes,
                        .out = run.data(results_),
                        .epilogue = {.bias = bias},
                        .block_scales = weights_.b.scales.data<std::byte>(run),
                        .block_zero_points = weights_.b.zero_points.data<std::byte>(run),
                        .shared = run.data(converted_rows_)},
               .matrix = expert,
               .first_row = first,
               .rows = rows,
               .first_panel = task % ranges * panels / ranges,
               .end_panel = (task % ranges + 1) * panels / ranges,
               .scratch = run.data(scratch_) + worker * scratch_bytes});
  });
}

ExpertSorter::ExpertSorter(Binding& op, int64_t rows, const ExpertGemm& first, const ExpertGemm& second)
    : rows_(rows),
      expert_count_(first.stack_.count),
      block_rows_(std::min({first.plan_.block_rows(), second.plan_.block_rows(), most_wave_rows})),
      enough_rows_(wave_rows_per_thread * first.threads_),
      order_(op.scratch(checked_multiply(8, rows))),
      ends_(op.scratch(checked_multiply(8, expert_count_))),
      blocks_(op.scratch(std::min(rows, most_wave_rows) * int64_t{sizeof(ExpertBlock)})) {}

void ExpertSorter::for_each_wave(const Run& run, const int64_t* experts,
                                 FunctionRef<void(const Wave&)> visit) const {
  int64_t *const order = run.data<int64_t>(order_), *const ends = run.data<int64_t>(ends_);
  std::fill_n(ends, expert_count_, 0);
  for (int64_t row = 0; row < rows_; ++row) {
    if (experts[row] >= 0) ++ends[experts[row]];
  }
  // Each count becomes the place of its expert's next row.
  int64_t total = 0;
  for (int64_t& count : std::span(ends, expert_count_)) total += std::exchange(count, total);
  for (int64_t row = 0; row < rows_; ++row) {
    if (experts[row] >= 0) order[ends[experts[row]]++] = row;
  }

  auto* const blocks = run.data<ExpertBlock>(blocks_);
  for (int64_t next = 0; next < total;) {
    const int64_t start = next;
    ExpertBlock* block = blocks;
    while (next < total && next - start < enough_rows_) {
      const int64_t expert = experts[order[next]], rows = std::min(ends[expert] - next, block_rows_);
      if (next - start + rows > most_wave_rows) break;
      *block++ = {expert, next - start, rows};
      next += rows;
    }
    visit({{blocks, block}, {order + start, order + next}, experts});
  }
}

std::shared_ptr<const void> pack_float_experts(Preparation& op, size_t input, const ExpertStack& stack,
                                               bool transposed) {
  const Tensor* given = op.constant(input);
  if (!given || given->size() == 0 || !computes_in_f32(given->type())) return nullptr;
  const MicroKernel& kernel = float_microkernels(given->type()).packer();
  const int64_t stride = packed_expert_bytes(kernel, stack);
  const std::string layout =
      format_text("experts {} {} {} {}", name_of(kernel.isa), kernel.layout, transposed, stack.depth);
  return op.pack(input, layout, checked_multiply(stack.count, stride), [&](void* packed) {
    for (int64_t i = 0; i < stack.count; ++i) {
      const void* matrix = static_cast<const std::byte*>(given->data()) +
                           i * stack.depth * stack.columns * size_of(given->type());
      kernel.pack(static_cast<std::byte*>(packed) + i * stride,
                  {{matrix, transposed ? 1 : stack.columns, transposed ? stack.depth : 1},
                   given->type(),
                   stack.depth,
                   stack.columns});
    }
  });
}

OwnedExpertGemm float_expert_gemm(Binding& op, size_t input, const ExpertStack& stack, bool transposed,
                                  const void* packed, int64_t rows, Ref bias) {
  const MicroKernels kernels = float_microkernels(packed ? op.type(input) : f32);
  GemmShape shape = GemmShape::of_matrices(rows, stack.depth, stack.columns);
  shape.b_is_packed = packed != nullptr;
  shape.b_row_stride = transposed ? 1 : stack.columns;
  shape.b_column_stride = transposed ? stack.depth : 1;
  const ExpertWeights weights{
      .b = {.quantized = {packed, packed ? Ref() : op.input_as(input, f32).ref}},
      .b_bytes = packed ? packed_expert_bytes(kernels.packer(), stack) : stack.depth * stack.columns * 4,
      .bias = bias};
  return std::make_unique<const ExpertGemm>(op, kernels, std::move(shape), stack, weights);
}

}  // namespace lissom
