// Mathematical functions of one tensor.
#include <cmath>

#include "base/types/element_traits.h"
#include "kernels/elementwise/arcs.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

template <Unary function>
constexpr Operator vector_function(const char* name, const char* versions, const char* types = "T=floats") {
  return {.name = name,
          .versions = versions,
          .inputs = "X:T",
          .outputs = "Y:T",
          .types = types,
          .infer = same_shape,
          .bind = bind_vector_operation,
          .as_vector_operation = is_unary<function>,
          .traits = {.family = Family::unary}};
}

[[gnu::noinline]] void bind_loops(Binding& binding, BlockFunction on_floats, BlockFunction on_doubles,
                                  float float_cost = cost::scalar_function) {
  Program program(binding);
  const Term x = program.input(0);
  const bool single = x.type() == ElementType::f32;
  program.write_output(0, program.emit(single ? on_floats : on_doubles, x.type(), {x},
                                       single ? float_cost : cost::scalar_function));
}

/// A function of the C library, which for f32 may have an `arc` kernel in its place.
template <BlockFunction ArcKernels::* arc = nullptr, class Function>
constexpr Operator library_function(const char* name, const char* versions, Function) {
  return {.name = name,
          .versions = versions,
          .inputs = "input:T",
          .outputs = "output:T",
          .types = "T=floats",
          .infer = same_shape,
          .bind =
              [](Binding& binding) {
                if constexpr (arc != nullptr) {
                  bind_loops(binding, kernels<ArcKernels>().*arc, scalar_loop<double, Function>,
                             2 * cost::vector_function);
                } else {
                  bind_loops(binding, scalar_loop<float, Function>, scalar_loop<double, Function>);
                }
              },
          .traits = {.family = Family::unary}};
}

void bind_sign(Binding& binding) {
  Program program(binding);
  const Term x = program.narrow_input(0);
  if (types::integers.contains(x.type())) {
    const Term raised = types::signed_integers.contains(x.type()) ? apply(Binary::max, x, number(-1, x)) : x;
    return program.write_output(0, apply(Binary::min, raised, number(1, x)));
  }
  // ONNX Runtime keeps a NaN, but in the types of 16 bits.
  const Term otherwise = size_of(binding.type(0)) == 2 ? number(0, x) : x;
  const Term unless_positive = select(compare(Comparison::less, x, number(0, x)), number(-1, x), otherwise);
  program.write_output(0, select(compare(Comparison::less, number(0, x), x), number(1, x), unless_positive));
}

}  // namespace

extern const Operator op_Abs = vector_function<Unary::abs>("Abs", "1 6 13", "T=numbers");
extern const Operator op_Ceil = vector_function<Unary::ceil>("Ceil", "1 6 13");
extern const Operator op_Cos = vector_function<Unary::cos>("Cos", "7 22");
extern const Operator op_Erf = vector_function<Unary::erf>("Erf", "9 13", "T=numbers");
extern const Operator op_Exp = vector_function<Unary::exp>("Exp", "1 6 13");
extern const Operator op_Floor = vector_function<Unary::floor>("Floor", "1 6 13");
extern const Operator op_Log = vector_function<Unary::log>("Log", "1 6 13");
extern const Operator op_Reciprocal = vector_function<Unary::reciprocal>("Reciprocal", "1 6 13");
extern const Operator op_Round = vector_function<Unary::round>("Round", "11 22");
extern const Operator op_Sigmoid = vector_function<Unary::sigmoid>("Sigmoid", "1 6 13");
extern const Operator op_Sin = vector_function<Unary::sin>("Sin", "7 22");
extern const Operator op_Softplus = vector_function<Unary::softplus>("Softplus", "1 22");
extern const Operator op_Sqrt = vector_function<Unary::sqrt>("Sqrt", "1 6 13");
extern const Operator op_Tanh = vector_function<Unary::tanh>("Tanh", "1 6 13");

extern const Operator op_Acos =
    library_function<&ArcKernels::cosine>("Acos", "7 22", [](auto x) { return std::acos(x); });
extern const Operator op_Acosh = library_function("Acosh", "9 22", [](auto x) { return std::acosh(x); });
extern const Operator op_Asin =
    library_function<&ArcKernels::sine>("Asin", "7 22", [](auto x) { return std::asin(x); });
extern const Operator op_Asinh = library_function("Asinh", "9 22", [](auto x) { return std::asinh(x); });
extern const Operator op_Atan =
    library_function<&ArcKernels::tangent>("Atan", "7 22", [](auto x) { return std::atan(x); });
extern const Operator op_Atanh = library_function("Atanh", "9 22", [](auto x) { return std::atanh(x); });
extern const Operator op_Cosh = library_function("Cosh", "9 22", [](auto x) { return std::cosh(x); });
extern const Operator op_Expm1 = library_function("Expm1", "29", [](auto x) { return std::expm1(x); });
extern const Operator op_Log1p = library_function("Log1p", "29", [](auto x) { return std::log1p(x); });
extern const Operator op_Sinh = library_function("Sinh", "9 22", [](auto x) { return std::sinh(x); });
extern const Operator op_Tan = library_function("Tan", "7 22", [](auto x) { return std::tan(x); });

extern const Operator op_Sign = {
    .name = "Sign",
    .versions = "9 13",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=numbers",
    .infer = same_shape,
    .bind = bind_sign,
};

}  // namespace lissom
