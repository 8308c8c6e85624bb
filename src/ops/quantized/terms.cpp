#include "ops/quantized/terms.h"

#include "base/types/element_traits.h"
#include "kernels/quantize/quantize.h"
#include "kernels/simd/dispatch.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

using enum ElementType;

/// A scale or a zero point in f32, converted once and not for each element that it applies to.
Term parameter(Binding& op, Program& program, const Operand& operand) {
  return operand ? program.read(op.converted(operand, f32)) : program.constant(0, f32);
}

BlockSettings evenly(const QuantParams& quant) {
  return {.unary = {.alpha = quant.scale,
                    .beta = static_cast<float>(quant.zero_point - (quant.is_signed ? 128 : 0))}};
}

}  // namespace

std::string_view input_name(const Inference& op, size_t input) {
  const std::vector<Parameter>& inputs = op.node.schema->inputs;
  return inputs[std::min(input, inputs.size() - 1)].name;
}

void check_single(const Inference& op, size_t input) {
  if (!op.has_input(input)) return;
  check(may_equal(product(op.dims(input)), 1), "{} must have one element, not the shape {}",
        input_name(op, input), op.dims(input));
}

void check_per_tensor(const Inference& op, size_t scale) {
  check_single(op, scale);
  check_single(op, scale + 1);
}

Quantization per_tensor(Binding& op, size_t scale, ElementType stored) {
  const auto scalar = [&](size_t i) {
    return op.has_input(i) ? op.reshaped(op.strided_input(i), {}) : Operand();
  };
  Quantization by{scalar(scale), scalar(scale + 1)};
  const std::optional<Tensor> step = op.peek_tensor(scale),
                              zero_point = by.zero_point ? op.peek_tensor(scale + 1) : std::nullopt;
  if (step && (zero_point || !by.zero_point))
    by.known = single_quant_params(stored, *step, zero_point ? &*zero_point : nullptr);
  return by;
}

Term dequantized(Binding& op, Program& program, const Operand& stored, const Quantization& by) {
  const Term x = program.read(stored);
  if (by.known)
    return program.emit(kernels<QuantizeKernels>().dequantize_evenly, f32, {x}, cost::vector,
                        evenly(*by.known));
  const Term scale = parameter(op, program, by.scale);
  if (is_byte(stored.type)) {
    return program.emit(kernels<QuantizeKernels>().dequantize, f32,
                        {x, scale, parameter(op, program, by.zero_point)}, 2 * cost::vector);
  }
  const Term wide = program.convert(x, f32);
  return (by.zero_point ? wide - parameter(op, program, by.zero_point) : wide) * scale;
}

Term quantized(Binding& op, Term values, const Quantization& by, ElementType type) {
  Program& program = *values.program;
  if (by.known)
    return program.emit(kernels<QuantizeKernels>().quantize_evenly, type, {values}, 2 * cost::vector,
                        evenly(*by.known));
  const Term scale = parameter(op, program, by.scale);
  if (!is_byte(type)) return quantized_quotient(op, values / scale, by.zero_point, type);
  return program.emit(kernels<QuantizeKernels>().quantize, type,
                      {values, scale, parameter(op, program, by.zero_point)}, cost::vector_function);
}

Term quantized_quotient(Binding& op, Term quotient, const Operand& zero_point, ElementType type,
                        ConvertOptions options) {
  Program& program = *quotient.program;
  const auto shifted = [&](Term x) {
    return zero_point ? x + program.convert(parameter(op, program, zero_point), x.type()) : x;
  };
  if (types::narrow_floats.contains(type)) {
    // The zero point of an 8-bit float is 0, and adding it would only lose the sign of -0.
    return program.convert(bit_width(type) == 8 ? quotient : shifted(quotient), type, options);
  }
  const auto count = static_cast<float>(1 << bit_width(type));
  const float lowest = TypeSet{i2, i4, i8, i16}.contains(type) ? -count / 2 : 0;
  const Term rounded = shifted(apply(Unary::round, quotient));
  // A NaN becomes the lowest quantised value, as it does for bytes.
  const Term floor = number(lowest, rounded),
             raised = select(compare(Comparison::less, floor, rounded), rounded, floor);
  return program.convert(apply({Unary::clamp, lowest, lowest + count - 1}, raised), type);
}

void write_quantized(Binding& op, Term values, size_t scale) {
  const ElementType type = op.output_type(0);
  values.program->write_output(0, quantized(op, values, per_tensor(op, scale, type), type));
}

Operand dequantize(Binding& op, const Operand& stored, const Quantization& by) {
  Program program(op);
  return program.evaluate(dequantized(op, program, stored, by));
}

void quantize_output(Binding& op, const Operand& values, size_t scale) {
  Program program(op);
  write_quantized(op, program.read(values), scale);
}

}  // namespace lissom
