// Quantising and dequantising inside element-wise programs.
#pragma once

#include "ops/elementwise/formula.h"
#include "ops/quantized/quant_params.h"

namespace lissom {

/// Real values are (quantised value - zero point) * scale. Both operands broadcast against the quantised
/// values; the zero point may be absent.
struct Quantization {
  Operand scale;
  Operand zero_point;
  std::optional<QuantParams> known;  // if the quantised values are bytes, and both are known while binding
};

/// The node's inputs `scale` and `scale + 1`, which hold one element each, as scalars.
Quantization per_tensor(Binding& op, size_t scale, ElementType stored);
/// The rule for such inputs.
void check_per_tensor(const Inference& op, size_t scale);
/// Throws unless the input is absent or may hold one element.
void check_single(const Inference& op, size_t input);
/// The input's name in the operator's schema.
std::string_view input_name(const Inference& op, size_t input);

/// In f32.
Term dequantized(Binding& op, Program& program, const Operand& stored, const Quantization& by);
/// From f32.
Term quantized(Binding& op, Term values, const Quantization& by, ElementType type);
/// The same from values that have been divided by the scale.
Term quantized_quotient(Binding& op, Term quotient, const Operand& zero_point, ElementType type,
                        ConvertOptions options = {});

/// Makes the first output, with the inputs `scale` and `scale + 1`.
void write_quantized(Binding& op, Term values, size_t scale);

// The same as steps of their own.
Operand dequantize(Binding& op, const Operand& stored, const Quantization& by);
void quantize_output(Binding& op, const Operand& values, size_t scale);

}  // namespace lissom
