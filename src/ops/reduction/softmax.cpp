#include "kernels/reduce/softmax.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr int64_t softmax_columns = 256;

struct AxisSpan {
  size_t first;
  size_t last;
};

/// Before opset 13, the axis and all that follow it count as one.
AxisSpan axes_of(const Inference& op) {
  const size_t axis = normalize_axis(op.node.integer("axis"), op.rank(0));
  return {axis, op.node.opset < 13 ? op.rank(0) : axis + 1};
}

void infer_softmax(Inference& op) {
  if (!may_equal(product(op.dims(0)), 0)) axes_of(op);  // of an empty tensor, ONNX Runtime takes any axis
  same_shape(op);
}

void bind_as_formula(Binding& binding, const AxisSet& axes, bool logarithm) {
  Program program(binding);
  const Term shifted =
      program.input(0) - program.read(reduce(binding, Reduction::max, binding.strided_input(0), axes));
  const auto sum = [&](Term x) {
    return program.read(reduce(binding, Reduction::sum, program.evaluate(x), axes));
  };
  const Term terms = program.read(program.evaluate(apply(Unary::exp, shifted)));
  if (!logarithm) return program.write_output(0, terms / sum(terms));
  // As in the kernel, the maximum's own term stays apart.
  const Term tops = program.convert(compare(Comparison::equal, shifted, number(0, shifted)), f64);
  const Term excess = sum(tops) + -1.0 + sum(terms - tops);
  const Term log_sum = program.emit(scalar_function<double>(f64, [](double x) { return std::log1p(x); }), f64,
                                    {excess}, cost::scalar_function);
  program.write_output(0, shifted - program.read(program.evaluate(log_sum)));
}

void bind_softmax(Binding& binding, bool logarithm) {
  const auto [first, last] = axes_of(binding);
  if (binding.type(0) == f64)
    return bind_as_formula(binding, axis_range(first, last, binding.rank(0)), logarithm);

  const Lines lines = lines_along(binding, binding.strided_input(0), first, last);
  const Operand output = binding.output_as(0, f32, lines.order);
  binding.allow_in_place(output, lines.x);
  const SoftmaxKernels& table = kernels<SoftmaxKernels>();
  const int64_t strips = ceil_div(lines.inner, softmax_columns);
  const int threads = binding.threads_for(0.3 * static_cast<double>(output.size()));
  binding.step([=, &table, x = lines.x.ref, y = output.ref, units = lines.outer * strips,
                length = lines.length, inner = lines.inner](Run& run) {
    run.parallel_ranges(threads, units, 1, [&](int64_t begin, int64_t end, int) {
      float* target = run.data<float>(y);
      const float* source = run.data<float>(x);
      if (inner == 1)
        return table.each_row(
            {target + begin * length, source + begin * length, end - begin, length, length, logarithm});
      for (int64_t unit = begin; unit < end; ++unit) {
        const int64_t column = unit % strips * softmax_columns;
        const int64_t at = unit / strips * length * inner + column;
        table.each_column(
            {target + at, source + at, length, std::min(softmax_columns, inner - column), inner, logarithm});
      }
    });
  });
}

void bind_hardmax(Binding& binding) {
  const auto [first, last] = axes_of(binding);
  const Lines lines = lines_along(binding, binding.strided_input(0), first, last);
  const Operand cube(lines.x.type, {lines.outer, lines.length, lines.inner}, lines.x.ref);
  Tensor positions(i64, {lines.length, 1});
  std::iota(positions.values<int64_t>().begin(), positions.values<int64_t>().end(), 0);
  Program program(binding);
  const Term winners = program.read(binding.call("ArgMax", {cube}, {{"axis", 1}}));
  const Term hits = compare(Comparison::equal, winners, program.read(binding.constant(std::move(positions))));
  Operand result = binding.arranged(program.evaluate(program.convert(hits, binding.output_type(0))));
  result.shape = lines.x.shape;
  result.strides = lines.x.strides;
  binding.set_output(0, std::move(result));
}

constexpr Operator along_an_axis(const char* name, void bind(Binding&), const char* calls = "") {
  return {.name = name,
          .versions = "1 11 13",
          .inputs = "input:T",
          .outputs = "output:T",
          .types = "T=floats",
          .attributes = "axis:int=1@..12 axis:int=-1@13..",
          .infer = infer_softmax,
          .bind = bind,
          .calls = calls,
          .traits = {.row_inputs = inputs_at<0>}};
}

}  // namespace

extern const Operator op_Softmax =
    along_an_axis("Softmax", [](Binding& binding) { bind_softmax(binding, false); });
extern const Operator op_LogSoftmax =
    along_an_axis("LogSoftmax", [](Binding& binding) { bind_softmax(binding, true); });
extern const Operator op_Hardmax = along_an_axis("Hardmax", bind_hardmax, "ArgMax");

}  // namespace lissom
