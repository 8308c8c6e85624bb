// Arithmetic on two or more tensors, and Neg, which shares the arithmetic on sizes.
#include <algorithm>
#include <cmath>

#include "base/types/element_traits.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

Dim apply_to_dims(Binary operation, Dim a, Dim b) {
  switch (operation) {
    case Binary::add: return a + b;
    case Binary::sub: return a - b;
    case Binary::mul: return a * b;
    case Binary::div: return a / b;
    case Binary::min: return min(a, b);
    default: return max(a, b);
  }
}

/// Gives the output's values, unless one overflows or divides by zero: then the step decides.
void set_combined_values(Inference& op, Binary operation, const Dims& a, const Dims& b) {
  Dims values(a.size() == 1 ? b.size() : a.size());
  try {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = apply_to_dims(operation, a[a.size() == 1 ? 0 : i], b[b.size() == 1 ? 0 : i]);
    }
  } catch (const Error&) {
    return;
  }
  op.set_values(0, std::move(values));
}

/// Broadcasts, and follows arithmetic on sizes.
void infer_arithmetic(Inference& op) {
  broadcast_shape(op);
  VectorOperation operation;
  if (op.type(0) != i64 || !op.node.op->as_vector_operation(op.node, operation)) return;
  const std::optional<Dims> a = op.peek_dims(0);
  const std::optional<Dims> b = a ? op.peek_dims(1) : std::nullopt;
  if (b && (a->size() == 1 || b->size() == 1 || op.dims(0) == op.dims(1)))
    set_combined_values(op, operation.binary, *a, *b);
}

void infer_neg(Inference& op) {
  same_shape(op);
  if (op.type(0) != i64) return;
  if (const std::optional<Dims> values = op.peek_dims(0)) set_combined_values(op, Binary::sub, {0}, *values);
}

void bind_mean(Binding& binding) {
  Program program(binding);
  Term sum = program.input(0);
  for (size_t i = 1; i < binding.input_count(); ++i) sum = sum + program.input(i);
  program.write_output(0, sum / static_cast<double>(binding.input_count()));
}

bool pow_as_vector_operation(const Node& node, VectorOperation& operation) {
  const std::optional<double> exponent = constant_number(node, 1);
  if (exponent != 2 && exponent != -1) return false;
  operation = {.unary = {exponent == 2 ? Unary::square : Unary::reciprocal}};
  const std::optional<Dims>& base = node.inputs[0]->inferred.dims;
  return node.inputs[1]->constant->tensor.rank() <= (base ? base->size() : 0);
}

/// Wraps around. A negative exponent gives the truncated reciprocal, and that of 0 is `infinite`.
template <int64_t infinite>
constexpr auto integer_power = [](int64_t base, int64_t exponent) -> int64_t {
  if (exponent < 0) {
    if (base == 0) return infinite;
    if (base != 1 && base != -1) return 0;
    exponent &= 1;
  }
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return static_cast<int64_t>(result);
};

void bind_pow(Binding& binding) {
  Program program(binding);
  const Term x = program.narrow_input(0);
  Term exponent = program.raw_input(1);
  const bool whole_exponent = types::integers.contains(exponent.type());
  if (whole_exponent && binding.strided_input(1).size() == 1) {
    if (const std::optional<Tensor> known = binding.peek_tensor(1))
      exponent = program.constant(converted(*known, f64).values<double>()[0], f64);
  }
  const std::optional<double> known = program.value_of(exponent);
  if (types::integers.contains(x.type()) && whole_exponent) {
    if (known == 2) return program.write_output(0, x * x);
    exponent = program.convert(program.raw_input(1), i64);
    const BlockFunction function = binding.type(0) == i32
                                       ? scalar_function<int64_t>(i64, integer_power<INT32_MIN>)
                                       : scalar_function<int64_t>(i64, integer_power<INT64_MIN>);
    return program.write_output(
        0, program.emit(function, i64, {program.input(0), exponent}, cost::scalar_function));
  }
  // f32 lanes are for exponents that they hold exactly: a long integer must keep its parity.
  const bool fits = lane_type(exponent.type()) == f32 || (known && static_cast<float>(*known) == *known);
  const Term result = power(program.convert(x, x.type() == f32 && fits ? f32 : f64), exponent);
  program.write_output(0, cast(result, binding.type(0)));
}

constexpr auto truncated_remainder = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    check(b != 0, "an integer is divided by zero");
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0
                                                          : a % b;  // which would trap on the lowest value
  } else {
    return std::fmod(a, b);
  }
};

constexpr auto floored_remainder = []<class T>(T a, T b) -> T {
  const T remainder = truncated_remainder(a, b);
  if (remainder != 0) return (remainder < 0) != (b < 0) ? remainder + b : remainder;
  return b < 0 ? -T{0} : T{0};
};

void infer_mod(Inference& op) {
  const int64_t fmod = op.node.integer("fmod");
  check(fmod == 0 || fmod == 1, "fmod must be 0 or 1, not {}", fmod);
  broadcast_shape(op);
}

/// For integers that wrap around. A floored remainder has the divisor's sign.
Term remainder_by_division(Term a, Term b, bool floored) {
  const Term remainder = a - a / b * b;
  if (!floored || types::unsigned_integers.contains(a.type())) return remainder;
  const Term zero = number(0, a);
  const Term opposed = compare(Comparison::less, apply(Bitwise::different, remainder, b), zero);
  return select(compare(Comparison::equal, remainder, zero), zero, select(opposed, remainder + b, remainder));
}

void bind_mod(Binding& binding) {
  Program program(binding);
  if (divides_in_vectors(binding.type(0))) {
    const Term a = program.raw_input(0);
    return program.write_output(
        0, remainder_by_division(a, program.raw_input(1), !binding.node.integer("fmod")));
  }
  const Term a = program.input(0);
  const BlockFunction function =
      binding.node.integer("fmod") || a.type() == u64
          ? scalar_function<float, double, int64_t, uint64_t>(a.type(), truncated_remainder)
          : scalar_function<float, double, int64_t>(a.type(), floored_remainder);
  program.write_output(0, program.emit(function, a.type(), {a, program.input(1)}, cost::scalar_function));
}

template <Binary binary>
constexpr Operator arithmetic(const char* name, const char* versions = "1 6 7 13 14",
                              const char* inputs = "A:T B:T", const char* outputs = "C:T") {
  return {.name = name,
          .versions = versions,
          .inputs = inputs,
          .outputs = outputs,
          .types = "T=numbers",
          .infer = infer_arithmetic,
          .bind = bind_vector_operation,
          .as_vector_operation = is_binary<binary>,
          .traits = {.family = Family::broadcasting}};
}

}  // namespace

extern const Operator op_Add = arithmetic<Binary::add>("Add");
extern const Operator op_Sub = arithmetic<Binary::sub>("Sub");
extern const Operator op_Mul = arithmetic<Binary::mul>("Mul");
extern const Operator op_Div = arithmetic<Binary::div>("Div");
extern const Operator op_Min = arithmetic<Binary::min>("Min", "1 6 8 12 13", "data_0:T+", "min:T");
extern const Operator op_Max = arithmetic<Binary::max>("Max", "1 6 8 12 13", "data_0:T+", "max:T");
extern const Operator op_Sum = arithmetic<Binary::add>("Sum", "1 6 8 13", "data_0:T+", "sum:T");

extern const Operator op_Mean = {
    .name = "Mean",
    .versions = "1 6 8 13",
    .inputs = "data_0:T+",
    .outputs = "mean:T",
    .types = "T=floats",
    .infer = broadcast_shape,
    .bind = bind_mean,
};

extern const Operator op_Neg = {
    .name = "Neg",
    .versions = "1 6 13",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=numbers",
    .infer = infer_neg,
    .bind = bind_vector_operation,
    .as_vector_operation = is_unary<Unary::neg>,
    .traits = {.family = Family::unary},
};

extern const Operator op_Pow = {
    .name = "Pow",
    .versions = "1 7 12 13 15",
    .inputs = "X:T Y:T@..11 Y:T1@12..",
    .outputs = "Z:T",
    .types = "T=floats|int32|int64 T1=numbers@12..",
    .infer = broadcast_shape,
    .bind = bind_pow,
    .as_vector_operation = pow_as_vector_operation,
    .traits = {.family = Family::broadcasting},
};

extern const Operator op_Mod = {
    .name = "Mod",
    .versions = "10 13 28",
    .inputs = "A:T B:T",
    .outputs = "C:T",
    .types = "T=numbers",
    .attributes = "fmod:int=0",
    .infer = infer_mod,
    .bind = bind_mod,
};

}  // namespace lissom
