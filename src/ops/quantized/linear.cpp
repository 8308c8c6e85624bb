// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/arithmetic.h"
#include "base/types/element_traits.h"
#include "kernels/quantize/quantize.h"
#include "kernels/simd/dispatch.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

int64_t integer_or(const Node& node, const char* name, int64_t otherwise) {
  return node.has(name) ? node.integer(name) : otherwise;
}

/// A type that an attribute names, where 0 stands for `otherwise`.
ElementType type_or(const Node& node, const char* name, ElementType otherwise) {
  const int64_t number = integer_or(node, name, 0);
  return number ? element_type_from(number) : otherwise;
}

void infer_granularity(Inference& op) {
  const Dims &x = op.dims(0), &scale = op.dims(1);
  op.set_dims(0, x);
  const int64_t block = integer_or(op.node, "block_size", 0);
  check(block >= 0, "block_size must not be negative, but is {}", block);
  if (may_equal(product(scale), 1)) {
    if (product(scale).known()) check_single(op, 2);
    return;
  }
  if (op.has_input(2)) {
    check(may_equal(op.dims(2), scale), "the zero point must have the scale's shape {}, not {}", scale,
          op.dims(2));
  }
  const size_t axis = normalize_axis(integer_or(op.node, "axis", 1), x.size());
  Dims expected = block ? x : Dims{x[axis]};
  if (block) expected[axis] = x[axis].known() ? Dim(ceil_div(x[axis].value(), block)) : Dim::unknown();
  check(may_equal(scale, expected), "the scale must have one element or the shape {}, not {}", expected,
        scale);
}

/// The operand with one axis as two, of which the second has `inner` positions.
Operand split_axis(Operand operand, size_t axis, int64_t inner) {
  operand.shape.insert(axis + 1, inner);
  operand.strides.insert(axis + 1, int64_t{operand.strides[axis]});
  operand.shape[axis] /= inner;
  operand.strides[axis] *= inner;
  return operand;
}

/// A parameter of blocks along an axis, with an element for each position.
Operand repeated_over_blocks(Binding& op, const Operand& parameter, size_t axis, int64_t block) {
  const Operand split = split_axis(op.converted(parameter, lane_type(parameter.type)), axis, 1);
  Shape shape = split.shape, merged = parameter.shape;
  shape[axis + 1] = block;
  merged[axis] *= block;
  return op.reshaped(split.expanded(shape), merged).sliced(axis, 0, op.shape(0)[axis]);
}

/// Makes the output from the first input and from parameters that broadcast against it.
void bind_linear(Binding& op, FunctionRef<Term(Program&, const Operand&, const Quantization&)> formula) {
  Operand x = op.strided_input(0);
  Quantization by{op.strided_input(1), op.strided_input(2)};
  if (by.scale.size() == 1) {
    by = per_tensor(op, 1, op.node.type == "QuantizeLinear" ? op.output_type(0) : op.type(0));
  } else {
    const size_t axis = normalize_axis(integer_or(op.node, "axis", 1), x.rank());
    const int64_t block = std::min(integer_or(op.node, "block_size", 0), x.shape[axis]);
    const bool splits = block > 0 && x.shape[axis] % block == 0;
    Shape along_axis(x.rank() - axis, 1);
    along_axis[0] = x.shape[axis];
    for (Operand* parameter : {&by.scale, &by.zero_point}) {
      if (!*parameter) continue;
      *parameter = splits  ? split_axis(*parameter, axis, 1)
                   : block ? repeated_over_blocks(op, *parameter, axis, block)
                           : op.reshaped(*parameter, along_axis);
    }
    if (splits) x = split_axis(x, axis, block);
  }
  Program program(op);
  const Term result = program.convert(formula(program, x, by), op.output_type(0));
  op.set_output(0, op.reshaped(program.evaluate(result), op.shape(0)));
}

// QuantizeLinear

constexpr TypeSet quantized_types =
    TypeSet{i8, u8, i16, u16, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f4e2m1, f6e2m3, f6e3m2} |
    types::narrow_integers;

void infer_quantize(Inference& op) {
  const ElementType type = type_or(op.node, "output_dtype", op.has_input(2) ? op.type(2) : u8);
  check(quantized_types.contains(type), "output_dtype must be a quantised type, not {}", type);
  if (op.has_input(2))
    check(type == op.type(2), "output_dtype is {}, but the zero point is {}", type, op.type(2));
  const ElementType precision = type_or(op.node, "precision", f32);
  check((types::floats | TypeSet{i32, f8e8m0}).contains(precision), "a division cannot have the precision {}",
        precision);
  op.set_type(0, type);
  infer_granularity(op);
}

void bind_quantize(Binding& op) {
  const ElementType type = op.output_type(0);
  // Before there was an attribute for it, a narrow scale did not narrow the division.
  ElementType precision = type_or(op.node, "precision", op.node.has("precision") ? op.type(1) : f32);
  if (!types::floats.contains(precision)) precision = precision == i32 ? f64 : f32;
  const ConvertOptions options{.saturate = integer_or(op.node, "saturate", 1) != 0};
  bind_linear(op, [&](Program& program, const Operand& x, const Quantization& by) {
    const auto rounded = [&](Term term) {
      return program.convert(program.convert(term, precision), lane_type(precision));
    };
    const Term values = rounded(program.read(x));
    if (precision == f32 && options.saturate) return quantized(op, values, by, type);
    return quantized_quotient(op, rounded(values / rounded(program.read(by.scale))), by.zero_point, type,
                              options);
  });
}

// DequantizeLinear

void infer_dequantize(Inference& op) {
  const ElementType type = type_or(op.node, "output_dtype", op.type(1));
  check(TypeSet{f32, f16, bf16}.contains(type), "the output must be float, float16 or bfloat16, not {}",
        type);
  op.set_type(0, type);
  infer_granularity(op);
}

void bind_dequantize(Binding& op) {
  bind_linear(op, [&](Program& program, const Operand& x, const Quantization& by) {
    return dequantized(op, program, x, by);
  });
}

// DynamicQuantizeLinear

void infer_dynamic_quantize(Inference& op) {
  op.set_dims(0, op.dims(0));
  op.set_dims(1, {});
  op.set_dims(2, {});
}

void bind_dynamic_quantize(Binding& op) {
  const Shape order = op.strided_input(0).axis_order();
  const Operand x = op.arranged(op.strided_input(0), order);
  const int64_t count = x.size();
  const int threads = op.threads_for(0.15 * static_cast<double>(count));
  op.step([x = x.ref, count, threads, y = op.output(0, order).ref, y_scale = op.output(1).ref,
           y_zero_point = op.output(2).ref, scratch = op.scratch(threads * int64_t{sizeof(ValueRange)}),
           &table = kernels<QuantizeKernels>()](Run& run) {
    constexpr int64_t grain = 1024;
    const float* values = run.data<float>(x);
    ValueRange* const ranges = run.data<ValueRange>(scratch);
    std::uninitialized_default_construct_n(ranges, threads);
    run.parallel_ranges(threads, count, grain, [&](int64_t begin, int64_t end, int worker) {
      table.extend_range(ranges[worker], values + begin, end - begin);
    });
    ValueRange range;
    for (int i = 0; i < threads; ++i)
      range = {std::min(range.low, ranges[i].low), std::max(range.high, ranges[i].high)};
    const float scale = range.high == range.low ? 1 : (range.high - range.low) / 255;
    const float exact_zero_point = -range.low / scale;
    const float zero_point = exact_zero_point > 0 ? std::nearbyint(std::min(exact_zero_point, 255.0f)) : 0;
    if (y_scale) *run.data<float>(y_scale) = scale;
    if (y_zero_point) *run.data<uint8_t>(y_zero_point) = static_cast<uint8_t>(zero_point);
    const BlockSettings settings{.unary = {.alpha = scale, .beta = zero_point}, .to = u8};
    run.parallel_ranges(threads, y ? count : 0, grain, [&](int64_t begin, int64_t end, int) {
      table.quantize_evenly({run.data<uint8_t>(y) + begin, {values + begin}, end - begin, settings});
    });
  });
}

}  // namespace

#define QUANTIZED_TYPES                                                                            \
  "int8|uint8|int16|uint16|narrow_integers|float8e4m3fn|float8e4m3fnuz|float8e5m2|float8e5m2fnuz|" \
  "float4e2m1|float6e2m3|float6e3m2"

extern const Operator op_QuantizeLinear = {
    .name = "QuantizeLinear",
    .versions = "10 13 19 21 23 24 25 28",
    .inputs =
        "x:T1 y_scale:float@..18 y_scale:T1@19..22 y_scale:T2@23.. y_zero_point:T2?@..22 "
        "y_zero_point:T3?@23..",
    .outputs = "y:T2@..22 y:T3@23..",
    .types = "T1=float|float16|bfloat16|int32 T2=" QUANTIZED_TYPES
             "@..22 T2=float|float16|bfloat16|int32|float8e8m0@23.. "
             "T3=" QUANTIZED_TYPES "@23..",
    .attributes =
        "axis:int=1@13.. saturate:int=1@19.. block_size:int=0@21.. output_dtype:int=0@21.. "
        "precision:int=0@23..",
    .infer = infer_quantize,
    .bind = bind_quantize,
    .traits = {.family = Family::quantization},
};

extern const Operator op_DequantizeLinear = {
    .name = "DequantizeLinear",
    .versions = "10 13 19 21 23 24 25 28",
    .inputs =
        "x:T@..18 x_scale:float@..18 x_zero_point:T?@..18 x:T1@19.. x_scale:T2@19.. x_zero_point:T1?@19..",
    .outputs = "y:float@..18 y:T2@19..22 y:T3@23..",
    .types = "T=int8|uint8|int32@..18 T1=int32|" QUANTIZED_TYPES
             "@19.. T2=float|float16|bfloat16|float8e8m0@19.. "
             "T3=float|float16|bfloat16@23..",
    .attributes = "axis:int=1@13.. block_size:int=0@21.. output_dtype:int=0@23..",
    .infer = infer_dequantize,
    .bind = bind_dequantize,
    .traits = {.family = Family::quantization, .expands_weights = true},
};

extern const Operator op_ms_QuantizeLinear = {
    .name = "QuantizeLinear",
    .domain = microsoft_domain,
    .inputs = "x:T1 y_scale:T1 y_zero_point:T2?",
    .outputs = "y:T2",
    .types = "T1=float|float16 T2=int8|uint8|int16|uint16|int4|uint4",
    .attributes = "axis:int?",
    .infer = infer_quantize,
    .bind = bind_quantize,
    .traits = {.family = Family::quantization, .named_in_formulas = true},
};

extern const Operator op_ms_DequantizeLinear = {
    .name = "DequantizeLinear",
    .domain = microsoft_domain,
    .inputs = "x:T1 x_scale:T2 x_zero_point:T1?",
    .outputs = "y:T2",
    .types = "T1=int8|uint8|int16|uint16|int32|int4|uint4 T2=float|float16",
    .attributes = "axis:int?",
    .infer = infer_dequantize,
    .bind = bind_dequantize,
    .traits = {.family = Family::quantization, .expands_weights = true, .named_in_formulas = true},
};

extern const Operator op_DynamicQuantizeLinear = {
    .name = "DynamicQuantizeLinear",
    .versions = "11",
    .inputs = "x:T1",
    .outputs = "y:T2 y_scale:float y_zero_point:T2",
    .types = "T1=float T2=uint8",
    .infer = infer_dynamic_quantize,
    .bind = bind_dynamic_quantize,
};

}  // namespace lissom
