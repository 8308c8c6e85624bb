// Microsoft's FusedConv, FusedGemm and FusedMatMul, which saved optimised graphs hold.

#include "ops/contrib/fused_gemm.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/heads.h"
#include "ops/core/part.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"

namespace lissom {

extern const Operator op_Conv, op_Gemm;

namespace {

/// The node's attributes, but for those of its activation.
Attributes product_attributes(const Node& node) {
  Attributes attributes;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.starts_with("activation")) attributes.push_back(attribute);
  }
  return attributes;
}

std::string_view activation_of(const Node& node) {
  return node.has("activation") ? node.text("activation") : "";
}

// FusedConv

constexpr size_t addend_input = 3;

UnaryOperation conv_activation(const Node& node) {
  struct Known {
    char name[12];
    UnaryOperation operation;
    size_t parameters = 0;
  };
  static constexpr Known known[] = {
      {"", {}},
      {"Relu", {Unary::clamp, 0, HUGE_VALF}},
      {"Tanh", {Unary::tanh}},
      {"Sigmoid", {Unary::sigmoid}},
      {"HardSwish", {Unary::hard_swish, 1.0f / 6, 0.5f}},
      {"LeakyRelu", {Unary::leaky_relu}, 1},
      {"Clip", {Unary::clamp}, 2},
      {"HardSigmoid", {Unary::hard_sigmoid}, 2},
  };
  const std::string_view name = activation_of(node);
  const std::span<const float> values = node.reals("activation_params");
  for (const Known& entry : known) {
    if (name != entry.name) continue;
    if (entry.parameters == 0) return entry.operation;
    check(values.size() == entry.parameters, "{} takes {} parameters, not {}", name, entry.parameters,
          values.size());
    return {entry.operation.function, values[0], values.back()};
  }
  fail(ErrorCode::invalid_argument, "there is no activation '{}'", name);
}

void infer_conv(Inference& op) {
  conv_activation(op.node);
  op_Conv.infer(op);
  const Dims& result = *op.inferred_outputs(0).dims;
  if (!may_equal(product(result), 0)) check_dims(op, addend_input, result);
}

Part plain_conv(const Node& node) { return {"Conv", {0, 1, 2}, product_attributes(node)}; }

/// Where the vector kernels take the weights, they apply the addend and the activation too.
std::shared_ptr<const void> prepare_conv(Preparation& op) {
  const Tensor* weights = op.constant(1);
  if (!weights) return nullptr;
  Part part = plain_conv(op.node);
  if (weights->type() == ElementType::f32 && weights->size() > 0 && weights->rank() <= 5) {
    constexpr uint32_t no_scale = addend_input + 1;
    part.type = "lissom::FusedConv";
    part.inputs = {0, 1, 2, no_scale, addend_input};
    part.attributes = fused_conv_attributes(op.node);
  }
  return part.prepare(op);
}

void bind_conv(Binding& op) {
  if (const Node* part = op.prepared<Node>(); part && part->domain == internal_domain) {
    const Operand arguments[] = {
        op.strided_input(0), op.strided_input(1), op.strided_input(2), {}, op.strided_input(addend_input)};
    return op.set_output(0, op.call(*part, std::span(arguments).first(part->inputs.size()))[0]);
  }
  Program program(op);
  Term y = program.convert(program.read(plain_conv(op.node).bind(op)), lane_type(op.type(0)));
  if (op.has_input(addend_input)) y = y + program.input(addend_input);
  program.write_output(0, apply(conv_activation(op.node), y));
}

// FusedGemm

#define GEMM_ACTIVATIONS                                                                                   \
  "Celu Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid Softplus Softsign Tanh " \
  "ThresholdedRelu"

Part gemm(const Node& node) { return {"Gemm", {0, 1, 2}, product_attributes(node)}; }

void infer_gemm(Inference& op) {
  const std::string_view name = activation_of(op.node);
  check(name.empty() || has_word(GEMM_ACTIVATIONS, name), "there is no activation '{}'", name);
  op_Gemm.infer(op);
}

void bind_gemm(Binding& op) {
  const Operand y = gemm(op.node).bind(op);
  const std::string_view name = activation_of(op.node);
  Attributes parameters;
  const auto pass = [&](std::string_view attribute, const char* takers) {
    if (op.node.has(attribute) && !name.empty() && has_word(takers, name))
      parameters.emplace_back(attribute.substr(attribute.find('_') + 1), op.node.real(attribute));
  };
  pass("activation_alpha",
       "Celu Elu HardSigmoid LeakyRelu ParametricSoftplus ScaledTanh Selu ThresholdedRelu");
  pass("activation_beta", "HardSigmoid ParametricSoftplus ScaledTanh");
  pass("activation_gamma", "Selu");
  op.set_output(0, name.empty() ? y : op.call(name, {y}, std::move(parameters)));
}

// FusedMatMul

/// The order of an input's axes in which it is multiplied.
Shape matmul_order(const Inference& op, size_t input) {
  const size_t rank = op.rank(input);
  Shape order(rank);
  std::ranges::generate(order, [next = int64_t{0}]() mutable { return next++; });
  if (rank < 2) return order;
  if (is_set(op.node, input == 0 ? "transBatchA" : "transBatchB")) {
    order.erase(0);
    order.insert(rank - 2, 0);
  }
  if (is_set(op.node, input == 0 ? "transA" : "transB")) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

void infer_matmul(Inference& op) {
  Dims a, b;
  for (const int64_t axis : matmul_order(op, 0)) a.push_back(op.dims(0)[axis]);
  for (const int64_t axis : matmul_order(op, 1)) b.push_back(op.dims(1)[axis]);
  op.set_dims(0, matmul_dims(a, b));
}

Part scaled_gemm(const Node& node) {
  return {"Gemm", {0, 1}, {{"alpha", node.real("alpha")}, {"transB", node.integer("transB")}}};
}

std::shared_ptr<const void> prepare_matmul(Preparation& op) {
  return op.constant(1) && op.constant(1)->rank() == 2 ? scaled_gemm(op.node).prepare(op) : nullptr;
}

void bind_matmul(Binding& op) {
  const Operand a = op.strided_input(0).transposed(matmul_order(op, 0));
  if (op.rank(1) == 2) return op.set_output(0, scaled_gemm(op.node).bind(op, a));
  const ElementType type = lane_type(a.type);
  const Operand b = op.strided_input(1).transposed(matmul_order(op, 1));
  const Operand y = op.call("MatMul", {op.converted(a, type), op.converted(b, type)});
  if (op.node.real("alpha") == 1) return set_converted_output(op, 0, y);
  Program program(op);
  program.write_output(0, program.read(y) * op.node.real("alpha"));
}

constexpr Operator fused_matmul(const char* name, const char* attributes) {
  return {.name = name,
          .domain = microsoft_domain,
          .inputs = "A:T B:T",
          .outputs = "Y:T",
          .types = "T=floats",
          .attributes = attributes,
          .infer = infer_matmul,
          .bind = bind_matmul,
          .prepare = prepare_matmul,
          .calls = "Gemm MatMul",
          .traits = {.family = Family::gemm}};
}

}  // namespace

Attributes fused_conv_attributes(const Node& node) {
  const UnaryOperation activation = conv_activation(node);
  Attributes attributes = product_attributes(node);
  attributes.emplace_back("activation", static_cast<int>(activation.function));
  attributes.emplace_back("alpha", activation.alpha);
  attributes.emplace_back("beta", activation.beta);
  return attributes;
}

extern const Operator op_ms_FusedConv = {
    .name = "FusedConv",
    .domain = microsoft_domain,
    .inputs = "X:T W:T B:T? Z:T?",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes =
        "activation:string? activation_params:floats? auto_pad:string=NOTSET dilations:ints? "
        "group:int=1 kernel_shape:ints? pads:ints? strides:ints?",
    .infer = infer_conv,
    .bind = bind_conv,
    .prepare = prepare_conv,
    .calls = "Conv lissom::FusedConv",
    .traits = {.family = Family::convolution},
};

extern const Operator op_ms_FusedGemm = {
    .name = "FusedGemm",
    .domain = microsoft_domain,
    .inputs = "A:T B:T C:T?",
    .outputs = "Y:T",
    .types = "T=numbers",
    .attributes =
        "activation:string? activation_alpha:float? activation_beta:float? activation_gamma:float? "
        "alpha:float=1 beta:float=1 transA:int=0 transB:int=0",
    .infer = infer_gemm,
    .bind = bind_gemm,
    .prepare = [](Preparation& op) { return gemm(op.node).prepare(op); },
    .calls = "Gemm " GEMM_ACTIVATIONS,
    .traits = {.family = Family::gemm},
};

extern const Operator op_ms_FusedMatMul = fused_matmul(
    "FusedMatMul", "alpha:float=1 transA:int=0 transB:int=0 transBatchA:int=0 transBatchB:int=0");
/// Its older name.
extern const Operator op_ms_TransposeMatMul =
    fused_matmul("TransposeMatMul", "alpha:float=1 transA:int=0 transB:int=0");

}  // namespace lissom
