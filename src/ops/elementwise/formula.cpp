#include "ops/elementwise/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/reciprocal.h"
#include "base/types/element_traits.h"

namespace lissom {
namespace {

using enum ElementType;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// Keeps NaN, and lets the upper bound win.
double clamp(double x, double low, double high) { return std::min(std::max(x, low), high); }

double apply_to_double(const UnaryOperation& operation, double x) {
  const double alpha = operation.alpha;
  const double beta = operation.beta;
  switch (operation.function) {
    case Unary::identity: break;
    case Unary::affine: return alpha * x + beta;
    case Unary::clamp: return clamp(x, alpha, beta);
    case Unary::leaky_relu: return x < 0 ? alpha * x : x;
    case Unary::hard_sigmoid: return clamp(alpha * x + beta, 0, 1);
    case Unary::hard_swish: return x * clamp(alpha * x + beta, 0, 1);
    case Unary::swish: return x * sigmoid(alpha * x);
    case Unary::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Unary::gelu_tanh:
      return x * sigmoid(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x));
    case Unary::sigmoid: return sigmoid(x);
    case Unary::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
    case Unary::tanh: return std::tanh(x);
    case Unary::erf: return std::erf(x);
    case Unary::exp: return std::exp(x);
    case Unary::log: return std::log(x);
    case Unary::sin: return std::sin(x);
    case Unary::cos: return std::cos(x);
    case Unary::sqrt: return std::sqrt(x);
    case Unary::reciprocal: return 1 / x;
    case Unary::square: return x * x;
    case Unary::abs: return std::fabs(x);
    case Unary::neg: return -x;
    case Unary::floor: return std::floor(x);
    case Unary::ceil: return std::ceil(x);
    case Unary::round: return std::nearbyint(x);
  }
  return x;
}

void apply_to_doubles(const Block& block) {
  const auto* x = static_cast<const double*>(block.arguments[0]);
  auto* y = static_cast<double*>(block.result);
  for (int64_t i = 0; i < block.count; ++i) y[i] = apply_to_double(block.settings.unary, x[i]);
}

constexpr auto quotient = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) check(b != 0, "an integer is divided by zero");
  if constexpr (std::is_same_v<T, int64_t>) {
    if (b == -1) return static_cast<T>(0 - static_cast<uint64_t>(a));  // would trap on the lowest value
  }
  return a / b;
};

void divide_i32(const Block& block) {
  const TypedKernels& typed = *typed_loops();
  check(!typed.has_zero(static_cast<const int32_t*>(block.arguments[1]), block.count),
        "an integer is divided by zero");
  typed.binary(Binary::div, i32)(block);
}

BlockFunction scalar_binary(Binary operation, ElementType type) {
  // Signed integers wrap by borrowing the loops of unsigned ones.
  const ElementType wrapping = type == f64 ? f64 : u64;
  switch (operation) {
    case Binary::add:
      return scalar_function<double, uint64_t>(wrapping, [](auto a, auto b) { return a + b; });
    case Binary::sub:
      return scalar_function<double, uint64_t>(wrapping, [](auto a, auto b) { return a - b; });
    case Binary::mul:
      return scalar_function<double, uint64_t>(wrapping, [](auto a, auto b) { return a * b; });
    case Binary::div: return scalar_function<double, int64_t, uint64_t>(type, quotient);
    case Binary::min:
      return scalar_function<double, int64_t, uint64_t>(
          type, [](auto a, auto b) { return a < b || a != a ? a : b; });
    default:
      return scalar_function<double, int64_t, uint64_t>(
          type, [](auto a, auto b) { return a > b || a != a ? a : b; });
  }
}

/// The unary operation that gives exactly what `operation` does when one side is the number c.
std::optional<UnaryOperation> with_number(Binary operation, float c, bool number_is_first) {
  switch (operation) {
    case Binary::add: return UnaryOperation{Unary::affine, 1, c};
    case Binary::sub:
      return UnaryOperation{Unary::affine, number_is_first ? -1.0f : 1.0f, number_is_first ? c : -c};
    case Binary::mul: return UnaryOperation{Unary::affine, c, -0.0f};
    case Binary::div:
      if (number_is_first && c == 1) return UnaryOperation{Unary::reciprocal};
      if (number_is_first || !has_exact_reciprocal(c)) break;
      return UnaryOperation{Unary::affine, 1 / c, -0.0f};
    case Binary::min: return UnaryOperation{Unary::clamp, -HUGE_VALF, c};
    case Binary::max: return UnaryOperation{Unary::clamp, c, HUGE_VALF};
    case Binary::prelu:
      if (number_is_first) break;
      return UnaryOperation{Unary::leaky_relu, c};
    case Binary::none: break;
  }
  return std::nullopt;
}

/// The exponent is 1, 2, 3, 0.5, -0.5 or -1.
Term simple_power(Term base, double known) {
  if (known == 1) return base;
  if (known == 2) return apply(Unary::square, base);
  if (known == 3) return apply(Unary::square, base) * base;
  if (known == 0.5 || known == -0.5) {
    // The power differs from the root at -0 and at minus infinity, where it is that of the magnitude.
    const Term lowest = compare(Comparison::equal, base, number(-HUGE_VAL, base));
    const Term root = select(lowest, number(HUGE_VAL, base), apply(Unary::abs, apply(Unary::sqrt, base)));
    return known == 0.5 ? root : apply(Unary::reciprocal, root);
  }
  return apply(Unary::reciprocal, base);
}

}  // namespace

Term apply(UnaryOperation operation, Term x) {
  Program& program = *x.program;
  const Unary function = operation.function;
  if (function == Unary::identity) return x;
  if (x.type() == f32) {
    const bool slow = function >= Unary::swish && function <= Unary::reciprocal;
    return program.emit(kernels<BlockKernels>().unary, f32, {x}, slow ? cost::vector_function : cost::vector,
                        {.unary = operation});
  }
  if (function == Unary::square) return x * x;
  if (x.type() != f64) {
    if (function == Unary::neg) return number(0, x) - x;
    if (function == Unary::abs)
      return types::unsigned_integers.contains(x.type()) ? x : apply(Binary::max, x, number(0, x) - x);
  }
  const TypedKernels* typed = typed_loops();
  const BlockFunction loop = typed ? typed->unary(function) : nullptr;
  const Term result = program.emit(loop ? loop : apply_to_doubles, f64, {program.convert(x, f64)},
                                   loop ? cost::scalar : cost::scalar_function, {.unary = operation});
  return program.convert(result, x.type());
}

bool divides_in_vectors(ElementType type) {
  return typed_loops() && TypeSet{i8, u8, i16, u16, i32}.contains(type);
}

Term apply(Binary operation, Term a, Term b) {
  Program& program = *a.program;
  const ElementType type = a.type();
  if (type != f32) {
    if (operation == Binary::prelu) return select(compare(Comparison::less, a, number(0, a)), a * b, a);
    const bool divides = operation == Binary::div && divides_in_vectors(type);
    const TypedKernels* typed = typed_loops();
    const BlockFunction loop = divides ? divide_i32 : typed ? typed->binary(operation, type) : nullptr;
    const ElementType wide = divides ? i32 : loop ? type : lane_type(type);
    const Term result = program.emit(loop ? loop : scalar_binary(operation, wide), wide,
                                     {program.convert(a, wide), program.convert(b, wide)},
                                     loop && !divides ? 2 * cost::vector : cost::scalar);
    return program.convert(result, type);
  }
  for (const bool number_is_first : {false, true}) {
    const std::optional<double> c = program.value_of(number_is_first ? a : b);
    if (!c || std::isnan(*c)) continue;
    if (const auto unary = with_number(operation, static_cast<float>(*c), number_is_first))
      return program.with_rank_of(number_is_first ? a : b, apply(*unary, number_is_first ? b : a));
  }
  return program.emit(kernels<BlockKernels>().binary[static_cast<int>(operation)], f32, {a, b},
                      operation == Binary::div ? cost::vector_function / 2 : cost::vector);
}

Term power(Term base, Term exponent) {
  Program& program = *base.program;
  const std::optional<double> known = program.value_of(exponent);
  for (const double simple : {1.0, 2.0, 3.0, 0.5, -0.5, -1.0})
    if (known == simple) return program.with_rank_of(exponent, simple_power(base, simple));
  const ElementType type = base.type();
  return program.emit(scalar_function<float, double>(type, [](auto x, auto y) { return std::pow(x, y); }),
                      type, {base, program.convert(exponent, type)}, cost::scalar_function);
}

Term compare(Comparison comparison, Term a, Term b) {
  Program& program = *a.program;
  ElementType type = a.type();
  if (const TypedKernels* typed = typed_loops()) {
    if (const BlockFunction loop = typed->compare(comparison, type))
      return program.emit(loop, boolean, {a, b}, 2 * cost::vector);
    if (types::integers.contains(type))  // so it is less_or_equal
      return apply(Bitwise::different, compare(Comparison::less, b, a), program.constant(1, boolean));
  }
  if (type != string) type = size_of(type) <= 2 ? f32 : lane_type(type);
  a = program.convert(a, type);
  b = program.convert(b, type);
  if (type == f32) {
    return program.emit(kernels<BlockKernels>().compare_f32[static_cast<int>(comparison)], boolean, {a, b},
                        cost::vector);
  }
  const BlockFunction function =
      comparison == Comparison::equal ? scalar_function<double, int64_t, std::string_view>(
                                            type == u64 ? i64 : type, [](auto x, auto y) { return x == y; })
      : comparison == Comparison::less
          ? scalar_function<double, int64_t, uint64_t>(type, [](auto x, auto y) { return x < y; })
          : scalar_function<double, int64_t, uint64_t>(type, [](auto x, auto y) { return x <= y; });
  return program.emit(function, boolean, {a, b}, cost::scalar);
}

Term apply(Bitwise operation, Term a, Term b) {
  return a.program->emit(kernels<BlockKernels>().bitwise[static_cast<int>(operation)], a.type(), {a, b},
                         cost::vector);
}

Term select(Term condition, Term yes, Term no) {
  const size_t size = size_of(yes.type());
  const TypedKernels* typed = typed_loops();
  const BlockFunction loop = typed ? typed->select(size) : nullptr;
  return yes.program->emit(loop ? loop : kernels<BlockKernels>().select[std::countr_zero(size)], yes.type(),
                           {condition, yes, no}, loop || size == sizeof(float) ? cost::vector : cost::scalar);
}

Term number(double value, Term like) { return like.program->constant(value, like.type()); }

Term operator+(Term a, Term b) { return apply(Binary::add, a, b); }
Term operator-(Term a, Term b) { return apply(Binary::sub, a, b); }
Term operator*(Term a, Term b) { return apply(Binary::mul, a, b); }
Term operator/(Term a, Term b) { return apply(Binary::div, a, b); }
Term operator+(Term a, double b) { return a + number(b, a); }
Term operator*(Term a, double b) { return a * number(b, a); }
Term operator/(Term a, double b) { return a / number(b, a); }

void bind_vector_operation(Binding& binding) {
  VectorOperation operation;
  binding.node.op->as_vector_operation(binding.node, operation);
  Program program(binding);
  Term result = program.narrow_input(0);
  if (operation.binary == Binary::none) {
    result = apply(operation.unary, result);
  } else {
    for (size_t i = 1; i < binding.input_count(); ++i)
      result = apply(operation.binary, result, program.narrow_input(i));
  }
  program.write_output(0, result);
}

void check_broadcasts_to(const Dims& dims, const Dims& target, const char* what) {
  bool fits = dims.size() <= target.size();
  for (size_t i = 0; fits && i < dims.size(); ++i) {
    fits = may_equal(dims[i], 1) || may_equal(dims[i], target[target.size() - dims.size() + i]);
  }
  check(fits, "{} of shape {} does not broadcast to {}", what, dims, target);
}

std::optional<double> constant_number(const Node& node, size_t input) {
  const Constant* constant = node.inputs[input]->constant.get();
  if (!constant || constant->tensor.size() != 1 || !constant->tensor.data() ||
      !types::floats.contains(constant->tensor.type()))
    return std::nullopt;
  double value;
  convert(&value, f64, constant->tensor.data(), constant->tensor.type(), 1);
  return value;
}

}  // namespace lissom
