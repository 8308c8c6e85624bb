// Comparisons, logic, bit operations and Where.
#include <cmath>

#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

[[gnu::noinline]] void bind_comparison(Binding& binding, Comparison comparison, bool swapped) {
  Program program(binding);
  const Term a = program.raw_input(0);
  const Term b = program.raw_input(1);
  program.write_output(0, compare(comparison, swapped ? b : a, swapped ? a : b));
}

template <Comparison comparison, bool swapped = false>
constexpr Operator comparing(const char* name, const char* versions,
                             const char* types = "T=numbers T1=bool") {
  return {.name = name,
          .versions = versions,
          .inputs = "A:T B:T",
          .outputs = "C:T1",
          .types = types,
          .infer = broadcast_shape,
          .bind = [](Binding& binding) { bind_comparison(binding, comparison, swapped); }};
}

template <Bitwise operation>
void bind_bitwise(Binding& binding) {
  Program program(binding);
  const Term a = program.raw_input(0);
  program.write_output(0, apply(operation, a, program.raw_input(1)));
}

template <Bitwise operation>
constexpr Operator logical(const char* name) {
  return {.name = name,
          .versions = "1 7",
          .inputs = "A:T B:T",
          .outputs = "C:T1",
          .types = "T=bool T1=bool",
          .infer = broadcast_shape,
          .bind = bind_bitwise<operation>};
}

template <Bitwise operation>
constexpr Operator bitwise(const char* name) {
  return {.name = name,
          .versions = "18",
          .inputs = "A:T B:T",
          .outputs = "C:T",
          .types = "T=integers",
          .infer = broadcast_shape,
          .bind = bind_bitwise<operation>};
}

/// -1 converts to true, and to all ones in any integer type.
Term inverted(Term x) { return apply(Bitwise::different, x, number(-1, x)); }

void bind_not(Binding& binding) {
  Program program(binding);
  program.write_output(0, inverted(program.raw_input(0)));
}

void infer_bit_shift(Inference& op) {
  const std::string_view direction = op.node.text("direction");
  check(direction == "LEFT" || direction == "RIGHT", "direction must be LEFT or RIGHT, not '{}'", direction);
  broadcast_shape(op);
}

void bind_bit_shift(Binding& binding) {
  // A negative count is a huge one here. Counts from a narrow type's width up to 63 come out right too.
  constexpr auto left = [](uint64_t x, uint64_t count) { return count < 64 ? x << count : 0; };
  constexpr auto right = []<class T>(T x, T count) -> T {
    return static_cast<uint64_t>(count) < 64 ? x >> count : x >> 63 >> 1;
  };
  const bool to_left = binding.node.text("direction") == "LEFT";
  Program program(binding);
  if (const TypedKernels* typed = typed_loops()) {
    const ElementType type = size_of(binding.type(0)) < 4 ? i32 : binding.type(0);
    const Term x = program.convert(program.raw_input(0), type);
    const Term count = program.convert(program.raw_input(1), type);
    return program.write_output(
        0, program.emit(typed->shift(to_left, type), type, {x, count}, 2 * cost::vector));
  }
  const Term x = program.input(0);
  const BlockFunction function =
      to_left ? scalar_function<uint64_t>(u64, left) : scalar_function<int64_t, uint64_t>(x.type(), right);
  program.write_output(0, program.emit(function, x.type(), {x, program.input(1)}, cost::scalar));
}

void bind_is_nan(Binding& binding) {
  Program program(binding);
  const Term x = program.input(0);
  program.write_output(0, inverted(compare(Comparison::equal, x, x)));
}

void bind_is_inf(Binding& binding) {
  const bool negative = binding.node.integer("detect_negative") != 0;
  const bool positive = binding.node.integer("detect_positive") != 0;
  Program program(binding);
  const Term x = program.input(0);
  const double wanted = positive ? HUGE_VAL : negative ? -HUGE_VAL : NAN;  // nothing equals NaN
  program.write_output(
      0, compare(Comparison::equal, positive && negative ? apply(Unary::abs, x) : x, number(wanted, x)));
}

void bind_where(Binding& binding) {
  Program program(binding);
  const Term yes = program.raw_input(1);  // first, so that a tie in size gives the data's axis order
  const Term no = program.raw_input(2);
  program.write_output(0, select(program.raw_input(0), yes, no));
}

}  // namespace

extern const Operator op_Equal =
    comparing<Comparison::equal>("Equal", "1 7 11 13 19", "T=numbers|bool|string T1=bool");
extern const Operator op_Less = comparing<Comparison::less>("Less", "1 7 9 13");
extern const Operator op_LessOrEqual = comparing<Comparison::less_or_equal>("LessOrEqual", "12 16");
extern const Operator op_Greater = comparing<Comparison::less, true>("Greater", "1 7 9 13");
extern const Operator op_GreaterOrEqual =
    comparing<Comparison::less_or_equal, true>("GreaterOrEqual", "12 16");

extern const Operator op_And = logical<Bitwise::both>("And");
extern const Operator op_Or = logical<Bitwise::either>("Or");
extern const Operator op_Xor = logical<Bitwise::different>("Xor");

extern const Operator op_BitwiseAnd = bitwise<Bitwise::both>("BitwiseAnd");
extern const Operator op_BitwiseOr = bitwise<Bitwise::either>("BitwiseOr");
extern const Operator op_BitwiseXor = bitwise<Bitwise::different>("BitwiseXor");

extern const Operator op_Not = {
    .name = "Not",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=bool",
    .infer = same_shape,
    .bind = bind_not,
};

extern const Operator op_BitwiseNot = {
    .name = "BitwiseNot",
    .versions = "18",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=integers",
    .infer = same_shape,
    .bind = bind_not,
};

extern const Operator op_BitShift = {
    .name = "BitShift",
    .versions = "11 28",
    .inputs = "X:T Y:T",
    .outputs = "Z:T",
    .types = "T=integers",
    .attributes = "direction:string",
    .infer = infer_bit_shift,
    .bind = bind_bit_shift,
};

extern const Operator op_IsNaN = {
    .name = "IsNaN",
    .versions = "9 13 20",
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=floats|narrow_floats T2=bool",
    .infer = same_shape,
    .bind = bind_is_nan,
    .traits = {.row_inputs = inputs_at<0>},
};

extern const Operator op_IsInf = {
    .name = "IsInf",
    .versions = "10 20",
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=floats|narrow_floats T2=bool",
    .attributes = "detect_negative:int=1 detect_positive:int=1",
    .infer = same_shape,
    .bind = bind_is_inf,
};

extern const Operator op_Where = {
    .name = "Where",
    .versions = "9 16",
    .inputs = "condition:B X:T Y:T",
    .outputs = "output:T",
    .types = "B=bool T=tensors",
    .infer = broadcast_shape,
    .bind = bind_where,
};

}  // namespace lissom
