#include "ops/gemm/steps.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lissom {
namespace {

constexpr size_t bias_input = 2, scale_input = 3, residual_input = 4, shift_input = 5;

/// A Finish as a step keeps it.
struct FinishRefs {
  explicit FinishRefs(const Finish& finish)
      : shift(finish.shift.ref),
        scale(finish.scale.ref),
        bias(finish.bias.ref),
        residual(finish.residual.ref),
        activation(finish.activation) {}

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

bool guard_fused(Inference& op, const Dims& output, Dim channels) {
  bool fits = !op.has_input(residual_input) || may_equal(op.dims(residual_input), output);
  for (const size_t input : {bias_input, scale_input, shift_input}) {
    if (op.has_input(input)) fits = fits && may_equal(product(op.dims(input)), channels);
  }
  return op.guard(fits);
}

Finish fused_finish(Binding& op) {
  const Node& node = op.node;
  return {op.input(scale_input),
          op.input(bias_input),
          op.strided_input(residual_input),
          {static_cast<Unary>(node.integer("activation")), node.real("alpha"), node.real("beta")},
          op.input(shift_input)};
}

void emit_gemm(Binding& op, std::span<ProductPart> parts, Ref a, Weights b, Ref out, const Finish& finish) {
  struct Planned {
    Gemm product;
    int64_t b_offset, out_offset, residual_offset;
  };
  double flops = 0, nanoseconds = 0;
  for (const ProductPart& part : parts) {
    flops += part.shape.flops();
    nanoseconds += part.shape.nanoseconds();
  }
  const int threads = op.threads_for(nanoseconds);
  std::vector<Planned> planned;
  planned.reserve(parts.size());
  int64_t tasks = 0, bytes = 0;
  for (ProductPart& part : parts) {
    planned.push_back({Gemm(active_isa(), std::move(part.shape), threads), part.b_offset, part.out_offset,
                       part.residual_offset});
    tasks = std::max(tasks, planned.back().product.task_count());
    bytes = std::max(bytes, planned.back().product.scratch_bytes());
  }
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  const int64_t grain = parts.size() > 1 ? 1 : grain_for(tasks, nanoseconds, threads);
  op.step(
      [=, planned = std::move(planned), rest = FinishRefs(finish)](Run& run) {
        const GemmData whole{run.data<float>(a), b.data(run), run.data<float>(out),
                             run.data<float>(rest.residual), rest.epilogue(run)};
        run.parallel_for(threads, ceil_div(tasks, grain), [&](int64_t index, int worker) {
          for (const Planned& part : planned) {
            GemmData data = whole;
            data.b += part.b_offset;
            data.out += part.out_offset;
            data.residual += part.residual_offset;
            part.product.run(data, index * grain, std::min((index + 1) * grain, part.product.task_count()),
                             run.data(scratch) + worker * bytes);
          }
        });
      },
      flops);
}

template <class Plan>
void emit_winograd(Binding& op, const WinogradShape& shape, Ref input, Weights weights, Ref out,
                   const Finish& finish) {
  const int threads = op.threads_for(shape.nanoseconds());
  Plan winograd(active_isa(), shape, weights.lost_taps, threads);
  const int64_t bytes = winograd.scratch_bytes();
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, winograd = std::move(winograd), rest = FinishRefs(finish)](Run& run) {
        const GemmData data{run.data<float>(input), weights.data(run), run.data<float>(out),
                            run.data<float>(rest.residual), rest.epilogue(run)};
        run.parallel_for(threads, winograd.task_count(), [&](int64_t task, int worker) {
          winograd.run(data, task, task + 1, run.data(scratch) + worker * bytes);
        });
      },
      shape.flops());
}

template void emit_winograd<Winograd>(Binding&, const WinogradShape&, Ref, Weights, Ref, const Finish&);
template void emit_winograd<WinogradLine>(Binding&, const WinogradShape&, Ref, Weights, Ref, const Finish&);

void emit_depthwise(Binding& op, const DepthwiseShape& shape, Ref input, Weights weights, Ref out,
                    const Finish& finish) {
  Depthwise stencil(active_isa(), shape);
  const int threads = op.threads_for(shape.nanoseconds());
  const int64_t tasks = stencil.task_count(), bytes = stencil.scratch_bytes();
  const int64_t grain = grain_for(tasks, shape.nanoseconds(), threads);
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, stencil = std::move(stencil), rest = FinishRefs(finish)](Run& run) {
        const DepthwiseData data{run.data<float>(input), run.data<float>(out), weights.data(run),
                                 run.data<float>(rest.residual), rest.epilogue(run)};
        run.parallel_for(threads, ceil_div(tasks, grain), [&](int64_t index, int worker) {
          stencil.run(data, index * grain, std::min((index + 1) * grain, tasks),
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
      finish_activation(isa, activation, run.data<float>(values) + begin, 1, end - begin, end - begin);
    });
  });
}

}  // namespace lissom
