// Activation functions that have parameters or are formulas. Sigmoid, Softplus and Tanh are in functions.cpp.
#include <cfloat>
#include <cmath>

#include "base/types/element_traits.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

// Those that are one vector operation.

UnaryOperation relu(const Node&) { return {Unary::clamp, 0, HUGE_VALF}; }
UnaryOperation leaky_relu(const Node& node) { return {Unary::leaky_relu, node.real("alpha")}; }
UnaryOperation hard_sigmoid(const Node& node) {
  return {Unary::hard_sigmoid, node.real("alpha"), node.real("beta")};
}
UnaryOperation hard_swish(const Node&) { return {Unary::hard_swish, 1.0f / 6, 0.5f}; }
UnaryOperation swish(const Node& node) { return {Unary::swish, node.real("alpha")}; }

UnaryOperation gelu(const Node& node) {
  const std::string_view form = node.text("approximate");
  check(form == "none" || form == "tanh", "approximate must be 'none' or 'tanh', not '{}'", form);
  return {form == "tanh" ? Unary::gelu_tanh : Unary::gelu};
}

UnaryOperation chosen_activation(const Node& node) {
  return {static_cast<Unary>(node.integer("function")), node.real("alpha"), node.real("beta")};
}

template <UnaryOperation describe(const Node&)>
bool is_activation(const Node& node, VectorOperation& operation) {
  operation = {.unary = describe(node)};
  return true;
}

template <UnaryOperation describe(const Node&)>
constexpr Operator vector_activation(const char* name, const char* versions, const char* attributes = "") {
  return {.name = name,
          .versions = versions,
          .inputs = "X:T",
          .outputs = "Y:T",
          .types = "T=floats",
          .attributes = attributes,
          .infer =
              [](Inference& op) {
                describe(op.node);  // checks the attributes
                same_shape(op);
              },
          .bind = bind_vector_operation,
          .as_vector_operation = is_activation<describe>,
          .traits = {.family = Family::unary}};
}

template <UnaryOperation describe(const Node&)>
constexpr Operator gated_activation(const char* name, const char* versions, const char* attributes) {
  return {.name = name,
          .versions = versions,
          .inputs = "A:T B:T",
          .outputs = "Y:T",
          .types = "T=floats",
          .attributes = attributes,
          .infer =
              [](Inference& op) {
                describe(op.node);
                check(may_equal(op.dims(0), op.dims(1)), "the gate {} and the value {} differ in shape",
                      op.dims(0), op.dims(1));
                same_shape(op);
              },
          .bind =
              [](Binding& binding) {
                Program program(binding);
                const Term gate = apply(describe(binding.node), program.input(0));
                program.write_output(0, gate * program.input(1));
              }};
}

// Those that are formulas.

Term is_less(Term a, Term b) { return compare(Comparison::less, a, b); }

/// e^x - 1 without cancellation.
Term exp_minus_one(Term x) { return apply(Unary::tanh, x * 0.5) * (apply(Unary::exp, x) + 1); }

Term elu(const Node& node, Term x) {
  return select(is_less(x, number(0, x)), exp_minus_one(x) * node.real("alpha"), x);
}
Term selu(const Node& node, Term x) { return elu(node, x) * node.real("gamma"); }
Term mish(const Node&, Term x) { return x * apply(Unary::tanh, apply(Unary::softplus, x)); }
Term softsign(const Node&, Term x) { return x / (apply(Unary::abs, x) + 1); }

Term celu(const Node& node, Term x) {
  const double alpha = node.real("alpha");
  return select(is_less(x, number(0, x)), exp_minus_one(x / alpha) * alpha, alpha == 0 ? number(NAN, x) : x);
}

Term thresholded_relu(const Node& node, Term x) {
  return select(is_less(number(node.real("alpha"), x), x), x, number(0, x));
}

Term shrink(const Node& node, Term x) {
  if (x.type() != f32) x = x.program->convert(x, f64);
  const double bias = node.real("bias");
  const double limit = node.real("lambd");
  const Term unless_low = select(is_less(number(limit, x), x), x + -bias, number(0, x));
  return select(is_less(x, number(-limit, x)), x + bias, unless_low);
}

Term rectified(const Node&, Term x) { return apply(Binary::max, x, number(0, x)); }

[[gnu::noinline]] void bind_formula(Binding& binding, Term formula(const Node&, Term)) {
  Program program(binding);
  program.write_output(0, formula(binding.node, program.narrow_input(0)));
}

template <Term formula(const Node&, Term)>
constexpr Operator formula_activation(const char* name, const char* versions, const char* attributes = "",
                                      const char* types = "T=floats") {
  return {.name = name,
          .versions = versions,
          .inputs = "X:T",
          .outputs = "Y:T",
          .types = types,
          .attributes = attributes,
          .infer = same_shape,
          .bind = [](Binding& binding) { bind_formula(binding, formula); },
          .traits = {.family = Family::unary}};
}

void infer_clip(Inference& op) {
  for (const size_t bound : {1, 2}) {
    if (op.has_input(bound))
      check(may_equal(product(op.dims(bound)), 1), "a bound must be a scalar, not of shape {}",
            op.dims(bound));
  }
  same_shape(op);
}

bool clip_as_vector_operation(const Node& node, VectorOperation& operation) {
  float bounds[2] = {-FLT_MAX, FLT_MAX};
  for (const size_t side : {0, 1}) {
    if (const char* name = side ? "max" : "min"; node.has(name)) bounds[side] = node.real(name);
    if (side + 1 >= node.inputs.size() || !node.inputs[side + 1]) continue;
    const std::optional<double> bound = constant_number(node, side + 1);
    if (!bound) return false;
    bounds[side] = static_cast<float>(*bound);
  }
  operation = {.unary = {Unary::clamp, bounds[0], bounds[1]}};
  return !std::isnan(bounds[0]) && !std::isnan(bounds[1]);
}

/// What an omitted bound stands for. Integers need none.
std::optional<double> largest_finite(ElementType type) {
  switch (type) {
    case f16: return 0x1.ffcp15;
    case bf16: return 0x1.fep127;
    case f32: return FLT_MAX;
    case f64: return DBL_MAX;
    default: return std::nullopt;
  }
}

void bind_clip(Binding& binding) {
  const Node& node = binding.node;
  if (VectorOperation operation; binding.type(0) == f32 && clip_as_vector_operation(node, operation))
    return bind_vector_operation(binding);
  Program program(binding);
  Term x = program.narrow_input(0);
  for (const size_t side : {0, 1}) {
    const auto limit = [&](Term bound) {  // a bound of NaN is none
      if (types::integers.contains(x.type())) return apply(side ? Binary::min : Binary::max, x, bound);
      const Term beyond = side ? is_less(bound, x) : is_less(x, bound);
      return select(beyond, bound, x);
    };
    if (const char* name = side ? "max" : "min"; node.has(name)) {
      x = limit(number(node.real(name), x));
    } else if (binding.has_input(side + 1)) {
      const Term bound = program.read(binding.reshaped(binding.strided_input(side + 1), {}));
      x = limit(program.convert(bound, x.type()));
    } else if (const std::optional<double> largest = largest_finite(binding.type(0))) {
      x = limit(number(side ? *largest : -*largest, x));
    }
  }
  program.write_output(0, x);
}

}  // namespace

extern const Operator op_Gelu = vector_activation<gelu>("Gelu", "20", "approximate:string=none");
extern const Operator op_HardSigmoid =
    vector_activation<hard_sigmoid>("HardSigmoid", "1 6 22", "alpha:float=0.2 beta:float=0.5");
extern const Operator op_HardSwish = vector_activation<hard_swish>("HardSwish", "14 22");
extern const Operator op_LeakyRelu = vector_activation<leaky_relu>("LeakyRelu", "1 6 16", "alpha:float=0.01");
extern const Operator op_Swish = vector_activation<swish>("Swish", "24", "alpha:float=1");

extern const Operator op_GeGLU = gated_activation<gelu>("GeGLU", "29", "approximate:string=none");
extern const Operator op_SwiGLU = gated_activation<swish>("SwiGLU", "28", "alpha:float=1");

extern const Operator op_Celu = formula_activation<celu>("Celu", "12 28", "alpha:float=1");
extern const Operator op_Elu = formula_activation<elu>("Elu", "1 6 22", "alpha:float=1");
extern const Operator op_Mish = formula_activation<mish>("Mish", "18 22");
extern const Operator op_Selu =
    formula_activation<selu>("Selu", "1 6 22", "alpha:float=1.67326319 gamma:float=1.05070102");
extern const Operator op_Shrink =
    formula_activation<shrink>("Shrink", "9", "bias:float=0 lambd:float=0.5", "T=numbers");
extern const Operator op_Softsign = formula_activation<softsign>("Softsign", "1 22");
extern const Operator op_ThresholdedRelu =
    formula_activation<thresholded_relu>("ThresholdedRelu", "1 10 22", "alpha:float=1");

extern const Operator op_Relu = {
    .name = "Relu",
    .versions = "1 6 13 14",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=numbers",
    .infer = same_shape,
    .bind = [](Binding& binding) { bind_formula(binding, rectified); },
    .as_vector_operation = is_activation<relu>,
    .traits = {.family = Family::unary},
};

extern const Operator op_PRelu = {
    .name = "PRelu",
    .versions = "1 6 7 9 16",
    .inputs = "X:T slope:T",
    .outputs = "Y:T",
    .types = "T=numbers",
    .infer = broadcast_shape,
    .bind = bind_vector_operation,
    .as_vector_operation = is_binary<Binary::prelu>,
    .traits = {.family = Family::broadcasting},
};

extern const Operator op_Clip = {
    .name = "Clip",
    .versions = "1 6 11 12 13",
    .inputs = "input:T min:T?@11.. max:T?@11..",
    .outputs = "output:T",
    .types = "T=numbers",
    .attributes = "min:float=-3.40282347e38@..10 max:float=3.40282347e38@..10",
    .infer = infer_clip,
    .bind = bind_clip,
    .as_vector_operation = clip_as_vector_operation,
    .traits = {.family = Family::unary},
};

/// Any UnaryOperation. Rewrites emit it for activations that a model spells out.
extern const Operator op_Activation = {
    .name = "Activation",
    .domain = internal_domain,
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = "function:int alpha:float=0 beta:float=0",
    .infer = same_shape,
    .bind = bind_vector_operation,
    .as_vector_operation = is_activation<chosen_activation>,
    .traits = {.family = Family::unary},
};

}  // namespace lissom
