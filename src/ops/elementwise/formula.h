// Operations on the Terms of an element-wise program. f32 runs on vector kernels, and so do the other
// types where TypedKernels has one. The rest takes plain loops over a lane type. Unless said otherwise, the
// terms of an operation have one type, which is f32, f64 or an integer's.
#pragma once

#include <type_traits>

#include "ops/elementwise/program.h"

namespace lissom {

Term apply(UnaryOperation operation, Term x);
inline Term apply(Unary function, Term x) { return apply(UnaryOperation{function}, x); }
/// Integers wrap around, and their division truncates. A zero divisor is then an error.
Term apply(Binary operation, Term a, Term b);

/// Whether integers of a type are divided by a vector loop, as i32.
bool divides_in_vectors(ElementType type);

/// For a floating-point base, to whose type the exponent is converted.
Term power(Term base, Term exponent);

/// A boolean, from terms of any one type.
Term compare(Comparison comparison, Term a, Term b);
/// On integers or booleans, in their own type.
Term apply(Bitwise operation, Term a, Term b);
/// From terms of any one type.
Term select(Term condition, Term yes, Term no);

/// A constant of the same type as `like`.
Term number(double value, Term like);

Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term operator+(Term a, double b);
Term operator*(Term a, double b);
Term operator/(Term a, double b);

/// The bind of an operator that is its `as_vector_operation` for every type.
void bind_vector_operation(Binding& binding);

/// Operator::as_vector_operation for operators without attributes.
template <Unary function>
bool is_unary(const Node&, VectorOperation& operation) {
  operation = {.unary = {function}};
  return true;
}
template <Binary binary>
bool is_binary(const Node& node, VectorOperation& operation) {
  operation = {.binary = binary};
  return node.inputs.size() == 2;
}

/// For shape rules. Throws, naming `what`, unless `dims` may broadcast to `target` and leave it as it is.
void check_broadcasts_to(const Dims& dims, const Dims& target, const char* what);

/// The value of an input that is a floating-point constant with one element.
std::optional<double> constant_number(const Node& node, size_t input);

/// A BlockFunction from a lambda without captures, of one or two arguments of type T.
template <class T, class Function>
void scalar_loop(const Block& block) {
  const auto* a = static_cast<const T*>(block.arguments[0]);
  const auto* b = static_cast<const T*>(block.arguments[1]);
  for (int64_t i = 0, count = block.count; i < count; ++i) {
    if constexpr (std::is_invocable_v<Function, T>) {
      static_cast<std::invoke_result_t<Function, T>*>(block.result)[i] = Function()(a[i]);
    } else {
      static_cast<std::invoke_result_t<Function, T, T>*>(block.result)[i] = Function()(a[i], b[i]);
    }
  }
}

/// The loop of `function` for whichever of the types T is `type`.
template <class... T, class Function>
BlockFunction scalar_function(ElementType type, Function) {
  BlockFunction loop = nullptr;
  ((type == element_type_of<T>() ? loop = scalar_loop<T, Function> : loop), ...);
  return loop;
}

}  // namespace lissom
