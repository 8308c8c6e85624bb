// The com.microsoft operators that apply a standard one to dequantised values and quantise its result.

#include <algorithm>
#include <cmath>

#include "base/types/element_traits.h"
#include "kernels/quantize/int8_elementwise.h"
#include "ops/core/preparation.h"
#include "ops/gemm/steps.h"
#include "ops/quantized/channel_layout.h"
#include "ops/quantized/pool_step.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

// The quantised values in input `i` have their scale and zero point in the two inputs that follow.

Term real_term(Binding& op, Program& program, size_t i) {
  return dequantized(op, program, op.strided_input(i), per_tensor(op, i + 1, op.type(i)));
}

Operand real_input(Binding& op, size_t i) {
  return dequantize(op, op.strided_input(i), per_tensor(op, i + 1, op.type(i)));
}

void check_unary(const Inference& op) {
  check_per_tensor(op, 1);
  check_per_tensor(op, 3);
}

// Element by element.

void infer_unary(Inference& op) {
  check_unary(op);
  same_shape(op);
}

void bind_unary(Binding& op) {
  const UnaryOperation operation = op.node.has("alpha")
                                       ? UnaryOperation{Unary::leaky_relu, op.node.real("alpha")}
                                       : UnaryOperation{Unary::sigmoid};
  Program program(op);
  write_quantized(op, apply(operation, real_term(op, program, 0)), 3);
}

void infer_binary(Inference& op) {
  for (const size_t scale : {1, 4, 6}) check_per_tensor(op, scale);
  op.set_dims(0, broadcast(op.dims(0), op.dims(3)));
}

std::shared_ptr<const void> prepare_binary(Preparation& op) {
  const ElementType type = op.node.inputs[0]->inferred.type;
  const auto a = constant_quant_params(op.node, 1, type), b = constant_quant_params(op.node, 4, type),
             result = constant_quant_params(op.node, 6, type);
  return a && b && result ? std::make_shared<BinaryQuantParams>(BinaryQuantParams{*a, *b, *result}) : nullptr;
}

void bind_binary(Binding& op) {
  const bool adds = op.node.type == "QLinearAdd";
  Program program(op);
  if (const auto* quants = op.prepared<BinaryQuantParams>()) {
    const Int8ElementwiseKernels& table = kernels<Int8ElementwiseKernels>();
    return program.write_output(
        0, program.emit(adds ? table.add : table.multiply, op.type(0),
                        {program.raw_input(0), program.raw_input(3)}, cost::vector, {.data = quants}));
  }
  const Term a = real_term(op, program, 0), b = real_term(op, program, 3);
  write_quantized(op, adds ? a + b : a * b, 6);
}

void infer_where(Inference& op) {
  for (const size_t scale : {2, 5, 7}) check_per_tensor(op, scale);
  op.set_dims(0, broadcast(op.dims(0), broadcast(op.dims(1), op.dims(4))));
}

void bind_where(Binding& op) {
  Program program(op);
  const Term yes = real_term(op, program, 1), no = real_term(op, program, 4);
  write_quantized(op, select(program.raw_input(0), yes, no), 7);
}

// QLinearConcat

void infer_concat(Inference& op) {
  check(op.input_count() % 3 == 2, "each input needs a scale and a zero point, but there are {} values",
        op.input_count() - 2);
  check_per_tensor(op, 0);
  Dims result = op.dims(2);
  const size_t axis = normalize_axis(op.node.integer("axis"), result.size());
  result[axis] = 0;
  for (size_t i = 2; i < op.input_count(); i += 3) {
    check(op.has_input(i + 1) && TypeSet{i8, u8}.contains(op.type(i)) && op.type(i + 1) == f32 &&
              op.type(i + 2) == op.type(i),
          "inputs {} to {} must be 8-bit values, their float scale and their zero point", i, i + 2);
    check_per_tensor(op, i + 1);
    const Dims& part = op.dims(i);
    check(part.size() == result.size(), "the inputs have the ranks {} and {}", result.size(), part.size());
    for (size_t k = 0; k < part.size(); ++k)
      result[k] = k == axis ? result[k] + part[k] : merge(result[k], part[k], "the sizes of the other axes");
  }
  op.set_dims(0, std::move(result));
}

void bind_concat(Binding& op) {
  const Quantization to = per_tensor(op, 0, op.output_type(0));
  std::vector<Operand> parts;
  for (size_t i = 2; i < op.input_count(); i += 3) {
    const Quantization from = per_tensor(op, i + 1, op.type(i));
    Program program(op);
    parts.push_back(to.known && from.known == to.known && std::isnormal(256 * to.known->scale)
                        ? op.strided_input(i)
                        : program.evaluate(quantized(op, real_term(op, program, i), to, op.output_type(0))));
  }
  op.set_output(0, op.call("Concat", parts, {{"axis", op.node.integer("axis")}}, 1)[0]);
}

// QLinearSoftmax

void infer_softmax(Inference& op) {
  normalize_axis(op.node.integer("axis"), op.rank(0));
  infer_unary(op);
}

void bind_softmax(Binding& op) {
  const Shape& shape = op.shape(0);
  const size_t axis = normalize_axis(op.node.integer("axis"), shape.size());
  // Before opset 13, Softmax took all the axes from this one on together.
  Shape seen = shape;
  if (op.node.integer("opset") < 13) {
    seen.resize(axis + 1);
    seen[axis] = element_count(shape.from(axis));
  }
  const Operand real = op.call("Softmax", {op.reshaped(real_input(op, 0), seen)}, {{"axis", axis}});
  quantize_output(op, op.reshaped(real, shape), 3);
}

// Pools and means.

void set_pooled_dims(Inference& op, bool channels_last) {
  Dims x = op.dims(0);
  check(x.size() >= 3, "the input must have rank 3 or more, not {}", x.size());
  if (channels_last) std::rotate(x.begin() + 1, x.end() - 1, x.end());
  if (op.node.has("kernel_shape")) {
    x = windowed_dims(op.node, WindowUse::pooling, x, x[1], to_dims(op.node.integers("kernel_shape")));
  } else {
    std::fill(x.begin() + 2, x.end(), 1);
  }
  if (channels_last) std::rotate(x.begin() + 1, x.begin() + 2, x.end());
  op.set_dims(0, std::move(x));
}

void infer_pool(Inference& op) {
  check_unary(op);
  set_pooled_dims(op, is_set(op.node, "channels_last"));
}

/// The greatest quantised value stands for the greatest real one, so they are pooled as they are.
void bind_max_pool(Binding& op) {
  const Operand x = op.strided_input(0);
  const Operand pooled =
      op.call("MaxPool", {x.transposed(channels_first_order(x.rank()))}, op.node.attributes);
  op.set_output(0, pooled.transposed(channels_last_order(x.rank())));
}

/// The averages of an image of the first input's quantised values, straight from those, if it lies
/// channels-last.
Operand average_quantized(Binding& op, const Operand& image) {
  Window window;
  Shape shape = image.shape;
  if (op.node.has("kernel_shape")) {
    window = window_of(op.node, WindowUse::pooling, shape, op.node.integers("kernel_shape"));
  } else {
    for (const int64_t size : shape.from(2)) window.push_back({.input = size, .kernel = size});
  }
  const std::optional<QuantParams> quant = per_tensor(op, 1, image.type).known;
  if (!quant || !suits_int8_pool(image, window)) return {};
  for (size_t i = 0; i < window.size(); ++i) shape[i + 2] = window[i].output;
  Operand averages = op.temporary(f32, shape, channels_last_order(shape.size()));
  emit_int8_pool(op, DepthwiseKind::average, image, *quant, window, averages);
  return averages;
}

/// The node's attributes for AveragePool, with the overhang that counts spelt as padding.
Attributes real_pool_attributes(const Node& node, const Shape& image) {
  Attributes attributes = attributes_but_layout(node);
  if (!counts_overhang(node)) return attributes;
  const Window window = window_of(node, WindowUse::pooling, image, node.integers("kernel_shape"));
  std::erase_if(attributes,
                [](const Attribute& given) { return given.name.find("pad") != std::string::npos; });
  attributes.emplace_back("count_include_pad", 1);
  attributes.emplace_back("pads", pads_of(window));
  return attributes;
}

void bind_pool(Binding& op) {
  const bool channels_last = is_set(op.node, "channels_last");
  const auto as_image = [&](const Operand& x) {
    return channels_last ? x.transposed(channels_first_order(x.rank())) : x;
  };
  Operand y = average_quantized(op, as_image(op.strided_input(0)));
  if (!y) {
    const Operand image = as_image(real_input(op, 0));
    y = op.call(op.node.has("kernel_shape") ? "AveragePool" : "GlobalAveragePool", {image},
                real_pool_attributes(op.node, image.shape));
  }
  quantize_output(op, channels_last ? y.transposed(channels_last_order(y.rank())) : y, 3);
}

void infer_mean(Inference& op) {
  check_unary(op);
  const std::span<const int64_t> axes = op.node.integers("axes");
  const auto reduced = axis_flags(axes, op.rank(0));
  Dims result;
  for (size_t i = 0; i < op.rank(0); ++i) {
    const bool stays = !reduced[i] && !axes.empty();
    if (stays || is_set(op.node, "keepdims")) result.push_back(stays ? op.dims(0)[i] : 1);
  }
  op.set_dims(0, std::move(result));
}

void bind_mean(Binding& op) {
  const std::span<const int64_t> axes = op.node.integers("axes");
  const auto reduced = axis_flags(axes, op.rank(0));
  if (reduced.size() > 2 && axes.size() == reduced.size() - 2 && !reduced[0] && !reduced[1]) {
    if (const Operand mean = average_quantized(op, op.strided_input(0)))
      return quantize_output(op, op.reshaped(mean, op.output_shape(0)), 3);
  }
  const Operand mean =
      op.call("ReduceMean", {real_input(op, 0), op.constant(Tensor::of({std::ssize(axes)}, axes))},
              {{"keepdims", op.node.integer("keepdims")}});
  quantize_output(op, mean, 3);
}

constexpr Operator qlinear(Operator op) {
  op.domain = microsoft_domain;
  if (!*op.inputs) op.inputs = "X:T X_scale:float X_zero_point:T? Y_scale:float Y_zero_point:T?";
  if (!*op.outputs) op.outputs = "Y:T";
  if (!*op.types) op.types = "T=int8|uint8";
  op.traits.named_in_formulas = true;
  return op;
}

constexpr const char* binary_inputs =
    "A:T A_scale:float A_zero_point:T? B:T B_scale:float B_zero_point:T? C_scale:float C_zero_point:T?";

}  // namespace

extern const Operator op_ms_QLinearAdd = qlinear({.name = "QLinearAdd",
                                                  .inputs = binary_inputs,
                                                  .infer = infer_binary,
                                                  .bind = bind_binary,
                                                  .prepare = prepare_binary,
                                                  .traits = {.family = Family::broadcasting}});

extern const Operator op_ms_QLinearMul = qlinear({.name = "QLinearMul",
                                                  .inputs = binary_inputs,
                                                  .infer = infer_binary,
                                                  .bind = bind_binary,
                                                  .prepare = prepare_binary,
                                                  .traits = {.family = Family::broadcasting}});

extern const Operator op_ms_QLinearSigmoid = qlinear({.name = "QLinearSigmoid",
                                                      .infer = infer_unary,
                                                      .bind = bind_unary,
                                                      .traits = {.family = Family::unary}});

extern const Operator op_ms_QLinearLeakyRelu = qlinear({.name = "QLinearLeakyRelu",
                                                        .attributes = "alpha:float=0.01",
                                                        .infer = infer_unary,
                                                        .bind = bind_unary,
                                                        .traits = {.family = Family::unary}});

extern const Operator op_ms_QLinearWhere = qlinear({
    .name = "QLinearWhere",
    .inputs =
        "condition:B X:T x_scale:TF x_zero_point:T Y:T y_scale:TF y_zero_point:T z_scale:TF z_zero_point:T",
    .types = "B=bool TF=float T=int8|uint8",
    .infer = infer_where,
    .bind = bind_where,
});

extern const Operator op_ms_QLinearConcat = qlinear({
    .name = "QLinearConcat",
    .inputs = "Y_scale:TF Y_zero_point:T8 inputs:TV+",
    .outputs = "Y:T8",
    .types = "TF=float T8=int8|uint8 TV~int8|uint8|float",
    .attributes = "axis:int",
    .infer = infer_concat,
    .bind = bind_concat,
    .calls = "Concat",
});

extern const Operator op_ms_QLinearSoftmax = qlinear({
    .name = "QLinearSoftmax",
    .attributes = "axis:int=-1 opset:int",
    .infer = infer_softmax,
    .bind = bind_softmax,
    .calls = "Softmax",
});

extern const Operator op_ms_QLinearAveragePool = qlinear({
    .name = "QLinearAveragePool",
    .attributes = "auto_pad:string=NOTSET ceil_mode:int=0 channels_last:int=0 count_include_pad:int=0 "
                  "kernel_shape:ints pads:ints? strides:ints?",
    .infer = infer_pool,
    .bind = bind_pool,
    .calls = "AveragePool",
});

extern const Operator op_ms_QLinearGlobalAveragePool = qlinear({
    .name = "QLinearGlobalAveragePool",
    .attributes = "channels_last:int=0",
    .infer = infer_pool,
    .bind = bind_pool,
    .calls = "GlobalAveragePool",
});

extern const Operator op_ms_NhwcMaxPool = qlinear({
    .name = "NhwcMaxPool",
    .inputs = "x:T",
    .outputs = "y:T",
    .attributes =
        "auto_pad:string=NOTSET ceil_mode:int=0 dilations:ints? kernel_shape:ints pads:ints? strides:ints?",
    .infer = [](Inference& op) { set_pooled_dims(op, true); },
    .bind = bind_max_pool,
    .calls = "MaxPool",
});

extern const Operator op_ms_QLinearReduceMean = qlinear({
    .name = "QLinearReduceMean",
    .attributes = "axes:ints keepdims:int",
    .infer = infer_mean,
    .bind = bind_mean,
    .calls = "ReduceMean",
});

}  // namespace lissom
