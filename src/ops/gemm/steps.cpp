#include "ops/gemm/steps.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/features.h"
#include "kernels/gemm/in_place/microkernel.h"

namespace lissom {
namespace {

constexpr size_t bias_input = 2, scale_input = 3, residual_input = 4, shift_input = 5;

/// EpilogueOperands as a step keeps them.
struct EpilogueRefs {
  explicit EpilogueRefs(const EpilogueOperands& epilogue)
      : shift(epilogue.shift.ref),
        scale(epilogue.scale.ref),
        bias(epilogue.bias.ref),
        residual(epilogue.residual.ref),
        activation(epilogue.activation) {}

  Epilogue epilogue(const Run& run) const {
    return {run.data<float>(scale), run.data<float>(bias), activation, run.data<float>(shift)};
  }

  Ref shift, scale, bias, residual;
  UnaryOperation activation;
};

/// How many tasks to run at once, so that handing them out costs little beside them.
int64_t grain_for(int64_t tasks, double nanoseconds, int threads) {
  const double enough = threads == 1 ? 1e6 : std::clamp(nanoseconds / (16 * threads), 1e3, 1e6);
  return static_cast<int64_t>(
      std::clamp(enough / nanoseconds * static_cast<double>(tasks), 1.0, static_cast<double>(tasks)));
}

}  // namespace

bool is_set(const Node& node, const char* flag) { return node.has(flag) && node.integer(flag) != 0; }

bool may_broadcast_to(const Dims& shape, const Dims& target) {
  if (shape.size() > target.size()) return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != Dim(1) && !may_equal(shape[i], target[target.size() - shape.size() + i])) return false;
  }
  return true;
}

Operand f32_rows(Binding& op, const Operand& operand, size_t axis, std::span<const int64_t> order) {
  const Operand floats = op.converted(operand, ElementType::f32);
  return floats.shape[axis] <= 1 || floats.strides[axis] == 1 ? floats : op.arranged(floats, order);
}

Operand f32_pixels(Binding& op, const Operand& image) {
  return f32_rows(op, image, 1, channels_last_order(image.rank()));
}

Operand as_matrix(Binding& op, const Operand& operand) {
  return op.reshaped(operand,
                     {element_count(operand.shape.slice(0, operand.rank() - 1)), operand.shape.back()});
}

void describe_stacks(GemmShape& shape, const Operand& a, const Operand& b, const Operand& out) {
  const size_t rank = out.rank();
  // Along an axis of the result.
  const auto stride = [&](const Operand& x, size_t axis) -> int64_t {
    const size_t own = axis + x.rank() - rank;
    return axis + x.rank() < rank || x.shape[own] == 1 ? 0 : x.strides[own];
  };
  shape.grid[3] = out.shape[rank - 2];
  shape.depth = a.shape.back();
  shape.columns = shape.out_steps[3] = out.shape.back();
  shape.a_steps[3] = a.strides[a.rank() - 2];
  shape.b_is_packed = false;
  shape.b_row_stride = b.strides[b.rank() - 2];
  shape.b_column_stride = b.strides.back();
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (out.shape[axis] > 1)
      shape.batch.push_back({out.shape[axis], stride(a, axis),
                             stride(b, axis) * static_cast<int64_t>(size_of(b.type)), out.strides[axis]});
  }
}

bool guard_fused(Inference& op, const Dims& output, Dim channels) {
  bool fits = !op.has_input(residual_input) || may_equal(op.dims(residual_input), output);
  for (const size_t input : {bias_input, scale_input, shift_input}) {
    if (op.has_input(input)) fits = fits && may_equal(product(op.dims(input)), channels);
  }
  return op.guard(fits);
}

EpilogueOperands fused_epilogue(Binding& op) {
  const Node& node = op.node;
  return {op.input(scale_input),
          op.input(bias_input),
          op.strided_input(residual_input),
          {static_cast<Unary>(node.integer("activation")), node.real("alpha"), node.real("beta")},
          op.input(shift_input)};
}

MicroKernels float_microkernels(ElementType weights) {
  return weights == ElementType::f32 ? MicroKernels::of<WeightFormat::f32>()
                                     : linked<narrow_microkernels>()(weights);
}

MicroKernels unpacked_microkernels(const GemmShape& shape, bool may_take_dots) {
  return streams_b(shape, may_take_dots) ? MicroKernels::of<WeightFormat::f32_in_place>()
                                         : MicroKernels::of<WeightFormat::f32>();
}

GemmStep::GemmStep(Binding& op, const MicroKernels& kernels, std::span<GemmPart> parts) {
  double nanoseconds = 0;
  for (const GemmPart& part : parts) {
    operations_ += part.shape.operations();
    nanoseconds += kernels.choose(part.shape).nanoseconds(part.shape);
  }
  threads_ = op.threads_for(nanoseconds);
  parts_.reserve(parts.size());
  for (GemmPart& part : parts) {
    const MicroKernel& kernel = kernels.choose(part.shape);
    parts_.push_back({GemmPlan(kernel, std::move(part.shape), threads_), part.b_offset, part.out_offset,
                      part.residual_offset});
    tasks_ = std::max(tasks_, parts_.back().plan.task_count());
    scratch_bytes_ = std::max(scratch_bytes_, parts_.back().plan.scratch_bytes());
  }
  grain_ = parts.size() > 1 ? 1 : grain_for(tasks_, nanoseconds, threads_);
  scratch_ = op.scratch(checked_multiply(scratch_bytes_, threads_));

  const GemmPlan& first = parts_.front().plan;
  if (first.shared_bytes() > 0) shared_ = op.scratch(first.shared_bytes());
  preparing_threads_ =
      op.threads_for(0.3 * static_cast<double>(first.rows_to_prepare() * first.shape().depth));
}

void GemmStep::run(const Run& run, GemmData data) const {
  // Weights have pushed the plan out of the cache since the last run, and its lines come sooner all at once.
  for (size_t offset = 0; offset < sizeof(Part); offset += 64)
    __builtin_prefetch(reinterpret_cast<const std::byte*>(parts_.data()) + offset);
  if (const GemmPlan& plan = parts_.front().plan; plan.shared_bytes() > 0) {
    data.shared = run.data(shared_);
    run.parallel_ranges(preparing_threads_, plan.rows_to_prepare(), 1,
                        [&](int64_t begin, int64_t end, int) { plan.prepare_rows(data, begin, end); });
  }
  run.parallel_for(threads_, ceil_div(tasks_, grain_), [&](int64_t index, int worker) {
    for (const Part& part : parts_) {
      GemmData own = data;
      own.b = static_cast<const std::byte*>(data.b) + part.b_offset;
      own.out = static_cast<std::byte*>(data.out) + part.out_offset;
      own.residual = static_cast<const std::byte*>(data.residual) + part.residual_offset;
      part.plan.run(own, index * grain_, std::min((index + 1) * grain_, part.plan.task_count()),
                    run.data(scratch_) + worker * scratch_bytes_);
    }
  });
}

void emit_gemm(Binding& op, std::span<GemmPart> parts, Ref a, Weights b, Ref out,
               const EpilogueOperands& epilogue) {
  emit_gemm(op, float_microkernels(b.type), parts, a, b, out, epilogue);
}

void emit_gemm(Binding& op, const MicroKernels& kernels, std::span<GemmPart> parts, Ref a, Weights b, Ref out,
               const EpilogueOperands& epilogue) {
  GemmStep gemm(op, kernels, parts);
  const double operations = gemm.operations();
  op.step(
      [=, gemm = std::move(gemm), rest = EpilogueRefs(epilogue)](Run& run) {
        gemm.run(run, {run.data(a), b.data(run), run.data(out), run.data(rest.residual), rest.epilogue(run)});
      },
      operations);
}

template <class Plan>
void emit_winograd(Binding& op, const WinogradShape& shape, Ref input, Weights weights, Ref out,
                   const EpilogueOperands& epilogue) {
  const int threads = op.threads_for(shape.nanoseconds());
  Plan winograd(active_isa(), shape, weights.lost_taps, threads);
  const int64_t bytes = winograd.scratch_bytes();
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, winograd = std::move(winograd), rest = EpilogueRefs(epilogue)](Run& run) {
        const WinogradData data{run.data<float>(input), weights.data(run), run.data<float>(out),
                                run.data<float>(rest.residual), rest.epilogue(run)};
        run.parallel_for(threads, winograd.task_count(), [&](int64_t task, int worker) {
          winograd.run(data, task, task + 1, run.data(scratch) + worker * bytes);
        });
      },
      shape.flops());
}

template void emit_winograd<Winograd>(Binding&, const WinogradShape&, Ref, Weights, Ref,
                                      const EpilogueOperands&);
template void emit_winograd<WinogradLine>(Binding&, const WinogradShape&, Ref, Weights, Ref,
                                          const EpilogueOperands&);

void emit_depthwise(Binding& op, const DepthwiseShape& shape, Ref input, Weights weights, Ref out,
                    const EpilogueOperands& epilogue) {
  Depthwise depthwise(active_isa(), shape);
  const int threads = op.threads_for(shape.nanoseconds());
  const int64_t tasks = depthwise.task_count(), bytes = depthwise.scratch_bytes();
  const int64_t grain = grain_for(tasks, shape.nanoseconds(), threads);
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, depthwise = std::move(depthwise), rest = EpilogueRefs(epilogue)](Run& run) {
        const DepthwiseData data{run.data<float>(input), run.data<float>(out), weights.data(run),
                                 run.data<float>(rest.residual), rest.epilogue(run)};
        run.parallel_for(threads, ceil_div(tasks, grain), [&](int64_t index, int worker) {
          depthwise.run(data, index * grain, std::min((index + 1) * grain, tasks),
                        run.data(scratch) + worker * bytes);
        });
      },
      shape.terms() * (shape.kind == DepthwiseKind::weighted_sum ? 2 : 1));
}

void emit_activation(Binding& op, const UnaryOperation& activation, const Operand& values) {
  const int64_t count = values.size();
  const int threads = op.threads_for(static_cast<double>(count) / 3);
  op.step([=, isa = active_isa(), values = values.ref](Run& run) {
    run.parallel_ranges(threads, count, 1024, [&](int64_t begin, int64_t end, int) {
      apply_activation(isa, activation, run.data<float>(values) + begin, 1, end - begin, end - begin);
    });
  });
}

}  // namespace lissom
