// Changing the element type.
#include "ops/elementwise/cast.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/features.h"
#include "base/types/element_traits.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/number_text.h"

namespace lissom {
namespace {

using enum ElementType;

template <class Integer>
constexpr auto truncated = []<class Real>(Real x) -> Integer {
  using Signed = std::make_signed_t<Integer>;
  constexpr Signed lowest = std::numeric_limits<Signed>::min();
  constexpr Real limit = -static_cast<Real>(lowest);
  const bool upper_half = std::is_unsigned_v<Integer> && x >= limit;
  if (upper_half) x -= limit;
  const Signed whole = std::fabs(x) < limit ? static_cast<Signed>(x) : lowest;
  return static_cast<Integer>(upper_half ? whole ^ lowest : whole);
};

/// From f32 or f64 to an integer type of 8 bits or more.
Term truncate(Term x, ElementType type) {
  if (size_of(type) < 4) return x.program->convert(truncate(x, i32), type);
  if (const TypedKernels* typed = typed_loops()) {
    if (const BlockFunction loop = typed->truncate(x.type(), type))
      return x.program->emit(loop, type, {x}, 2 * cost::vector);
  }
  const BlockFunction function = type == i32   ? scalar_function<float, double>(x.type(), truncated<int32_t>)
                                 : type == u32 ? scalar_function<float, double>(x.type(), truncated<uint32_t>)
                                 : type == i64
                                     ? scalar_function<float, double>(x.type(), truncated<int64_t>)
                                     : scalar_function<float, double>(x.type(), truncated<uint64_t>);
  return x.program->emit(function, type, {x}, cost::scalar);
}

ConvertOptions options_of(const Node& node) {
  using enum ConvertOptions::Rounding;
  const std::string_view mode = node.has("round_mode") ? node.text("round_mode") : "up";
  check(mode == "up" || mode == "down" || mode == "nearest",
        "round_mode must be up, down or nearest, not '{}'", mode);
  return {.saturate = !node.has("saturate") || node.integer("saturate") != 0,
          .rounding = mode == "up"     ? up
                      : mode == "down" ? down
                                       : nearest};
}

/// For Cast and CastLike.
void infer_cast(Inference& op) {
  const ElementType type = op.has_input(1) ? op.type(1) : element_type_from(op.node.integer("to"));
  constexpr TypeSet complex{complex64, complex128};
  check(type == op.type(0) || !(complex.contains(type) || complex.contains(op.type(0))),
        "{} cannot be cast to {}", op.type(0), type);
  options_of(op.node);
  op.set_type(0, type);
  same_shape(op);
  if (type != i64 || op.type(0) != i64) return;
  if (std::optional<Dims> values = op.peek_dims(0)) op.set_values(0, std::move(*values));
}

void bind_cast(Binding& binding) {
  const ElementType from = binding.type(0);
  const ElementType to = binding.output_type(0);
  const ConvertOptions options = options_of(binding.node);
  if (from == to) return binding.set_output(0, binding.strided_input(0));
  if (from != string && to != string) {
    Program program(binding);
    return program.write_output(0, cast(program.raw_input(0), to, options));
  }
  const Operand input = binding.input(0);
  const auto parse = linked<parse_number>();
  const auto print = linked<number_text>();
  binding.step([=, x = input.ref, y = binding.output(0).ref, count = input.size()](Run& run) {
    for (int64_t i = 0; i < count; ++i) {
      if (from == string) {
        parse(run.data(y) + i * size_of(to), to, run.data<std::string_view>(x)[i], options);
      } else {
        run.data<std::string_view>(y)[i] = run.keep_text(print(run.data(x) + i * size_of(from), from));
      }
    }
  });
}

void infer_bit_cast(Inference& op) {
  const ElementType type = element_type_from(op.node.integer("to"));
  check(type != string && op.type(0) != string && bit_width(type) == bit_width(op.type(0)),
        "the bits of {} cannot be read as {}", op.type(0), type);
  op.set_type(0, type);
  same_shape(op);
}

/// Copies 8-byte elements. ONNX counts the real part of a complex64 as the low half of a number.
void exchange_halves(const Block& block) {
  for (int64_t i = 0; i < block.count; ++i) {
    uint64_t bits;
    std::memcpy(&bits, static_cast<const std::byte*>(block.arguments[0]) + 8 * i, 8);
    if (std::endian::native == std::endian::big) bits = std::rotl(bits, 32);
    std::memcpy(static_cast<std::byte*>(block.result) + 8 * i, &bits, 8);
  }
}

void bind_bit_cast(Binding& binding) {
  Operand bits = binding.strided_input(0);
  const ElementType type = binding.output_type(0);
  Program program(binding);
  if ((bits.type == complex64) != (type == complex64))
    return program.write_output(0, program.emit(exchange_halves, type, {program.read(bits)}, cost::scalar));
  bits.type = type == boolean ? u8 : type;  // a boolean must be 0 or 1, so that one is converted
  program.write_output(0, program.read(bits));
}

}  // namespace

Term cast(Term x, ElementType type, ConvertOptions options) {
  Program& program = *x.program;
  const ElementType lane = lane_type(x.type());
  if (lane == f64 && types::narrow_floats.contains(type)) {
    x = program.convert(x, f32);  // ONNX Runtime and PyTorch round twice
  } else if (types::floats.contains(lane) && types::integers.contains(type)) {
    const Term real = program.convert(x, lane);
    // ONNX Runtime makes 0 of the NaN of this type, whose other values are all positive.
    return truncate(x.type() == f8e8m0
                        ? select(compare(Comparison::less, number(-1, real), real), real, number(0, real))
                        : real,
                    type);
  } else if (types::floats.contains(lane) && types::narrow_integers.contains(type)) {
    const BlockFunction rounded =
        scalar_function<double>(f64, [](double value) { return std::round(value); });
    x = program.emit(rounded, f64, {program.convert(x, f64)}, cost::scalar_function);
  }
  return program.convert(x, type, options);
}

extern const Operator op_Cast = {
    .name = "Cast",
    .versions = "1 6 9 13 19 21 23 24 25 28",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=tensors T2=tensors",
    .attributes = "to:int saturate:int=1@19.. round_mode:string=up@24..",
    .infer = infer_cast,
    .bind = bind_cast,
    .traits = {.family = Family::unary},
};

extern const Operator op_CastLike = {
    .name = "CastLike",
    .versions = "15 19 21 23 24 25",
    .inputs = "input:T1 target_type:T2",
    .outputs = "output:T2",
    .types = "T1=tensors T2=tensors",
    .attributes = "saturate:int=1@19.. round_mode:string=up@24..",
    .infer = infer_cast,
    .bind = bind_cast,
};

extern const Operator op_BitCast = {
    .name = "BitCast",
    .versions = "26",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=tensors T2=tensors",
    .attributes = "to:int",
    .infer = infer_bit_cast,
    .bind = bind_bit_cast,
};

}  // namespace lissom
