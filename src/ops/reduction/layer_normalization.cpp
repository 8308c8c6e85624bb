// Normalisation over the trailing axes.
#include <algorithm>

#include "base/types/element_traits.h"
#include "kernels/reduce/normalization.h"
#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

size_t first_axis(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

/// Before opset 17, a scale or bias with a number for each element of a row may have any shape.
bool is_flat_row(const Inference& op, size_t input) {
  const Dims row = op.dims(0).from(first_axis(op));
  if (op.node.opset >= 17 || !op.has_input(input)) return false;
  const bool may_vary_by_row = op.rank(input) > row.size() && op.rank(input) <= op.rank(0);
  return !may_vary_by_row && may_equal(product(op.dims(input)), product(row));
}

void infer_layer_normalization(Inference& op) {
  const bool is_empty = product(op.dims(0)) == 0;  // and then they are not read
  for (const size_t input : {1, 2}) {
    if (op.has_input(input) && !is_empty && !is_flat_row(op, input))
      check_broadcasts_to(op.dims(input), op.dims(0), input == 1 ? "the scale" : "the bias");
  }
  same_shape(op);
  Dims statistics(op.dims(0).slice(0, first_axis(op)));
  statistics.resize(op.rank(0), 1);
  for (const size_t output : {1, 2}) {
    if (!op.has_output(output)) continue;
    op.set_type(output, element_type_from(op.node.integer("stash_type")));
    op.set_dims(output, statistics);
  }
}

/// The scale or bias, in a shape that broadcasts to the input's.
Operand parameter_of(Binding& binding, size_t input) {
  const Operand& given = binding.strided_input(input);
  return is_flat_row(binding, input) ? binding.reshaped(given, binding.shape(0).from(first_axis(binding)))
                                     : given;
}

/// Whether the scale or bias is the same for all rows.
bool is_per_column(const Operand& parameter, size_t normalized_rank) {
  if (parameter.rank() <= normalized_rank) return true;
  return element_count(parameter.shape.slice(0, parameter.rank() - normalized_rank)) == 1;
}

/// The scale or bias as one dense f32 row.
Ref parameter_row(Binding& binding, size_t input, size_t axis) {
  if (!binding.has_input(input)) return {};
  Shape shape = binding.shape(0);
  std::fill_n(shape.begin(), axis, 1);
  return binding.arranged(binding.converted(parameter_of(binding, input), f32).expanded(shape)).ref;
}

void bind_as_formula(Binding& binding, size_t axis, bool centered) {
  const size_t rank = binding.rank(0);
  const AxisSet axes = axis_range(axis, rank, rank);
  const Operand& x = binding.strided_input(0);
  Program program(binding);
  Term y = program.input(0);
  if (centered) {
    const Operand mean = average(binding, x, axes);
    if (binding.has_output(1)) binding.set_output(1, binding.converted(mean, binding.output_type(1)));
    y = y - program.read(mean);
  }
  const Term variance = program.read(average(binding, program.evaluate(apply(Unary::square, y)), axes));
  const Operand scale = program.evaluate(power(variance + binding.node.real("epsilon"), number(-0.5, y)));
  if (binding.has_output(2)) binding.set_output(2, binding.converted(scale, binding.output_type(2)));
  if (x.size() == 0) return program.write_output(0, y);
  const auto parameter = [&](size_t input) {
    return program.convert(program.read(parameter_of(binding, input)), y.type());
  };
  y = y * program.read(scale) * parameter(1);
  program.write_output(0, binding.has_input(2) ? y + parameter(2) : y);
}

void bind_rows(Binding& binding, bool centered) {
  const size_t rank = binding.rank(0);
  const size_t axis = first_axis(binding);
  if (binding.type(0) == f64 || binding.type(1) == f64 || binding.strided_input(0).size() == 0 ||
      !is_per_column(binding.strided_input(1), rank - axis) ||
      !is_per_column(binding.strided_input(2), rank - axis))
    return bind_as_formula(binding, axis, centered);

  const Lines lines = lines_along(binding, binding.strided_input(0), axis, rank, true);
  const Ref scale = parameter_row(binding, 1, axis);
  const Ref bias = parameter_row(binding, 2, axis);
  const Operand output = binding.output_as(0, f32, lines.order);
  if (lines.x.ref.buffer != scale.buffer && lines.x.ref.buffer != bias.buffer)
    binding.allow_in_place(output, lines.x);
  binding.step([=, kernel = kernels<NormalizationKernels>().each_row, x = lines.x.ref, y = output.ref,
                means = binding.output_as(1, f32, lines.order).ref,
                inverse_deviations = binding.output_as(2, f32, lines.order).ref, rows = lines.outer,
                columns = lines.length, epsilon = binding.node.real("epsilon"),
                threads = binding.threads_for(0.15 * static_cast<double>(output.size()))](Run& run) {
    run.parallel_ranges(threads, rows, 1, [&](int64_t begin, int64_t end, int) {
      kernel(
          {.target = run.data<float>(y) + begin * columns,
           .source = run.data<float>(x) + begin * columns,
           .rows = end - begin,
           .columns = columns,
           .epsilon = epsilon,
           .centered = centered,
           .scale = run.data<float>(scale),
           .bias = run.data<float>(bias),
           .means = means ? run.data<float>(means) + begin : nullptr,
           .inverse_deviations = inverse_deviations ? run.data<float>(inverse_deviations) + begin : nullptr});
    });
  });
}

}  // namespace

/// ONNX has it from opset 17, but exporters for ONNX Runtime wrote it before.
extern const Operator op_LayerNormalization = {
    .name = "LayerNormalization",
    .versions = "1 17",
    .inputs = "X:T Scale:V@..16 B:V?@..16 Scale:T@17.. B:T?@17..",
    .outputs = "Y:V@..16 Y:T@17.. Mean:U? InvStdDev:U?",
    .types = "T=floats U=floats V=floats@..16",
    .attributes = "axis:int=-1 epsilon:float=1e-5 stash_type:int=1 *",
    .infer = infer_layer_normalization,
    .bind = [](Binding& binding) { bind_rows(binding, true); },
    .traits = {.row_inputs = inputs_at<0, 1, 2>},
};

extern const Operator op_RMSNormalization = {
    .name = "RMSNormalization",
    .versions = "23",
    .inputs = "X:T scale:V",
    .outputs = "Y:V",
    .types = "T=floats V=floats",
    .attributes = "axis:int=-1 epsilon:float=1e-5 stash_type:int=1",
    .infer = infer_layer_normalization,
    .bind = [](Binding& binding) { bind_rows(binding, false); },
    .traits = {.row_inputs = inputs_at<0, 1>},
};

}  // namespace lissom
