// MatMulNBits.

#include <algorithm>

#include "base/types/convert.h"
#include "ops/weight_only/nbits_weights.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

using Of = NBitsWeights;

constexpr size_t groups_input = 4, bias_input = 5;

void infer_nbits(Inference& op) {
  const NBitsWeights weights(op.node);
  check(op.node.integer("weight_prepacked") == 0, "the weights are prepacked for a GPU");
  infer_weight_only_gemm(op, weights.depth, weights.columns);
  check_size(op, bias_input, weights.columns);
  const Dims& quantized = op.dims(Of::quantized);
  if (may_equal(product(quantized), 0)) return;  // an omitted projection, or not known yet
  const Dims expected = {weights.columns, weights.format.blocks,
                         weights.format.block_size * weights.format.bits / 8};
  check(quantized.size() != 3 || may_equal(quantized, expected), "B must have the shape {}, not {}", expected,
        quantized);
  for (const size_t input : {Of::quantized, Of::scales, Of::zero_points}) {
    if (op.has_input(input)) check_size(op, input, weights.elements(input, op.type(input)));
  }
  if (op.has_input(groups_input) && !may_equal(product(op.dims(groups_input)), weights.format.depth()))
    check_size(op, groups_input, weights.depth);
}

/// Whether g_idx may give a weight another block's scale than its own.
bool regroups(const Preparation& op, const NBitsWeights& weights) {
  if (op.node.inputs.size() <= groups_input || !op.node.inputs[groups_input]) return false;
  const Tensor* given = op.constant(groups_input);
  if (!given) return true;
  const Tensor groups = converted(*given, i32);
  int64_t k = 0;
  return std::ranges::any_of(groups.values<int32_t>(),
                             [&](int32_t group) { return group != k++ / weights.format.block_size; });
}

std::shared_ptr<const void> prepare_nbits(Preparation& op) {
  return regroups(op, NBitsWeights(op.node)) ? nullptr : NBitsWeights::prepare(op);
}

/// Decodes to [depth, columns], with the scale and the zero point that g_idx names for each row.
Operand decode_regrouped(Binding& op, const NBitsWeights& weights) {
  const Operand decoded = op.temporary(f32, {weights.columns, weights.depth});
  op.step([weights, target = decoded.ref, quantized = op.input(Of::quantized).ref,
           scales = op.input_as(Of::scales, f32).ref, zero_points = op.input(Of::zero_points),
           groups = op.input(groups_input).ref](Run& run) {
    const WeightOnlyFormat& format = weights.format;
    std::vector<float> given(format.blocks, static_cast<float>(1 << (format.bits - 1)));
    float* next = run.data<float>(target);
    for (int64_t j = 0; j < weights.columns; ++j) {
      if (zero_points) weights.read_reals(given.data(), run.data(zero_points), zero_points.type, j, 1);
      for (int64_t k = 0; k < weights.depth; ++k) {
        const int64_t group = run.data<int32_t>(groups)[k], at = j * format.blocks + group;
        check(group >= 0 && group < format.blocks, "g_idx holds {}, but there are {} blocks", group,
              format.blocks);
        const unsigned stored = bits_at(run.data<uint8_t>(quantized), j * format.depth() + k, format.bits);
        *next++ = (static_cast<float>(stored) - given[group]) * run.data<float>(scales)[at];
      }
    }
  });
  return decoded.transposed(Shape{1, 0});
}

void bind_nbits(Binding& op) {
  const auto* packed = op.prepared<NBitsWeights>();
  const NBitsWeights weights = packed ? *packed : NBitsWeights(op.node);
  const Operand bias = op.input_as(bias_input, f32);
  if (op.strided_input(Of::quantized).size() == 0) {
    const Operand row = bias ? op.reshaped(bias, {weights.columns}) : op.scalar(0, f32);
    return op.set_output(0, op.converted(row, op.output_type(0)).expanded(op.output_shape(0)));
  }
  if (op.has_input(groups_input) && !packed)
    return multiply_by_decoded(op, decode_regrouped(op, weights), bias);

  constexpr int64_t int8_accuracy = 4;
  emit_weight_only_gemm(op, weights.format, op.node.integer("accuracy_level") == int8_accuracy,
                        weights.packed(op), bias);
}

}  // namespace

extern const Operator op_ms_MatMulNBits = {
    .name = "MatMulNBits",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 scales:T1 zero_points:T3? g_idx:T4? bias:T1?",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=uint8 T3=uint8|float|float16|bfloat16 T4=int32",
    .attributes = "K:int N:int accuracy_level:int=0 bits:int=4 block_size:int weight_prepacked:int=0",
    .narrow_inputs = "scales:constant zero_points:constant",
    .infer = infer_nbits,
    .bind = bind_nbits,
    .prepare = prepare_nbits,
    .calls = "MatMul Add",
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>},
};

}  // namespace lissom
