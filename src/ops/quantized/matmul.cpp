// The matrix products of 8-bit operands.

#include <algorithm>

#include "kernels/quantize/int8_elementwise.h"
#include "ops/gemm/steps.h"
#include "ops/quantized/fused_form.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

/// The axes of a factor that are not those of its matrices.
template <class List>
auto batch_of(const List& factor) {
  return factor.slice(0, factor.size() - std::min<size_t>(factor.size(), 2));
}

/// The shape of A times B as [batch..., rows, columns], where a vector counts as one row or column.
Dims stacked_dims(const Dims& a, const Dims& b) {
  check(!a.empty() && !b.empty(), "the factors must have rank 1 or more");
  const Dim depth = b[batch_of(b).size()];
  check(may_equal(a.back(), depth), "A has {} columns, but B has {} rows", a.back(), depth);
  Dims stack = broadcast(batch_of(a), batch_of(b));
  stack.push_back(a.size() > 1 ? a[a.size() - 2] : 1);
  stack.push_back(b.size() > 1 ? b.back() : 1);
  return stack;
}

/// Checks that each input holds one value, or one for each row (or else column) of a stack of matrices.
void check_spread(const Inference& op, std::initializer_list<size_t> inputs, Dims stack, bool by_row) {
  stack[stack.size() - (by_row ? 1 : 2)] = 1;
  for (const size_t input : inputs) {
    if (!op.has_input(input) || may_equal(product(op.dims(input)), 1)) continue;
    Dims dims = op.dims(input);
    if (by_row && dims.size() == 1) dims.push_back(1);
    check(may_broadcast_to(dims, stack), "{} must have one element or one for each {}, not the shape {}",
          input_name(op, input), by_row ? "row" : "column", op.dims(input));
  }
}

/// The rule of a GEMM whose first factor is the first input.
void infer_int8_matmul(Inference& op, size_t b, std::initializer_list<size_t> by_row,
                       std::initializer_list<size_t> by_column) {
  Dims second = op.dims(b);
  if (is_set(op.node, "transB")) std::ranges::reverse(second);
  const Dims stack = stacked_dims(op.dims(0), second);
  check_spread(op, by_row, stack, true);
  check_spread(op, by_column, stack, false);
  Dims result(batch_of(stack));
  if (op.rank(0) > 1) result.push_back(stack[stack.size() - 2]);
  if (op.rank(b) > 1) result.push_back(stack.back());
  op.set_dims(0, std::move(result));
}

/// A vector of values for the rows as a column, so that it broadcasts against the matrix.
Operand as_column(Binding& op, const Operand& values) {
  return values && values.rank() == 1 ? op.reshaped(values, {values.size(), 1}) : values;
}

/// Brings zero points, scales or biases into the form that IntegerTerms asks for.
void spread_over(Binding& op, Operand& values, const Shape& shape, bool may_be_single = true) {
  if (!values) return;
  if (!is_byte(values.type) && values.type != i32) values = op.converted(values, f32);
  if (values.size() == 1) values = op.reshaped(values, {});
  if (values.rank() > 0 || !may_be_single) values = op.arranged(values.expanded(shape));
}

/// Multiplies as MatMul does, into a row-major result. The terms may be as the rules above accept them.
void multiply(Binding& op, Operand a, Operand b, IntegerTerms terms, const Operand& out) {
  const Shape stack = *to_numbers(stacked_dims(to_dims(a.shape), to_dims(b.shape)));
  const size_t last = stack.size() - 1;
  const int64_t depth = a.shape.back(), columns = stack[last], batch = element_count(batch_of(stack));
  const auto with_matrix = [&](int64_t height, int64_t width) {
    Shape shape = stack;
    shape[last - 1] = height;
    shape[last] = width;
    return shape;
  };
  const auto varies = [&](const Operand& values) {
    return values && element_count(batch_of(values.shape)) > 1;
  };

  const bool stacks_b = varies(b);
  const int64_t gemms = stacks_b || varies(terms.b_zero_point) || varies(terms.b_scale) ? batch : 1;
  const int64_t rows = batch / gemms * stack[last - 1];
  a = op.reshaped(a.expanded(with_matrix(stack[last - 1], depth)), {gemms, rows, depth});
  if (depth > 1 && a.strides[2] != 1) a = op.arranged(a);
  GemmShape shape = GemmShape::of_matrices(rows, depth, columns);
  shape.a_steps[3] = a.strides[1];
  shape.residual_steps[3] = arrange_residual(op, terms.residual, out);
  shape.batch.push_back({.count = gemms,
                         .a_stride = a.strides[0],
                         .b_bytes = stacks_b ? int8_packer().packed_bytes(depth, columns) : 0,
                         .out_stride = rows * columns,
                         .residual_stride = rows * shape.residual_steps[3]});

  for (Operand* values : {&terms.a_zero_point, &terms.a_scale}) {
    *values = as_column(op, *values);
    spread_over(op, *values, with_matrix(stack[last - 1], 1));
  }
  Shape by_column = gemms > 1 ? with_matrix(1, columns) : Shape(stack.size(), 1);
  by_column.back() = columns;
  spread_over(op, terms.b_zero_point, by_column);
  spread_over(op, terms.b_scale, by_column);
  spread_over(op, terms.bias, by_column, false);
  spread_over(op, terms.y_scale, {});

  IntegerWeights weights{op.prepared<std::byte>(), {}, b.type == i8};
  if (!weights.prepared) {
    if (stacks_b) b = b.expanded(with_matrix(depth, columns));
    weights = pack_matrices(op, op.reshaped(b, {stacks_b ? batch : 1, depth, columns}));
  }
  emit_int8_gemm(op, std::move(shape), a, weights, terms, out);
}

template <size_t input>
std::shared_ptr<const void> prepare_matrix(Preparation& op) {
  return prepare_integer_matrix(op, input, is_set(op.node, "transB"));
}

// MatMulInteger

void infer_matmul_integer(Inference& op) { infer_int8_matmul(op, 1, {2}, {3}); }

void bind_matmul_integer(Binding& op) {
  multiply(op, op.strided_input(0), op.strided_input(1),
           {.a_zero_point = op.strided_input(2), .b_zero_point = op.strided_input(3)}, op.output(0));
}

// QLinearMatMul and QGemm

IntegerTerms qlinear_terms(Binding& op, size_t y_scale) {
  return {.a_zero_point = op.strided_input(2),
          .a_scale = op.strided_input(1),
          .b_zero_point = op.strided_input(5),
          .b_scale = op.strided_input(4),
          .y_zero_point = op.strided_input(y_scale + 1),
          .y_scale = op.strided_input(y_scale),
          .fixed = {.requantize =
                        op.has_input(y_scale) ? kernels<Int8ElementwiseKernels>().requantize : nullptr}};
}

void infer_qlinear_matmul(Inference& op) {
  infer_int8_matmul(op, 3, {1, 2}, {4, 5});
  check_per_tensor(op, 6);
}

std::shared_ptr<const void> prepare_qlinear_matmul(Preparation& op) {
  const Edges& inputs = op.node.inputs;
  return is_byte(inputs[0]->inferred.type) && is_byte(inputs[7]->inferred.type) ? prepare_matrix<3>(op)
                                                                                : nullptr;
}

void bind_qlinear_matmul(Binding& op) {
  const Operand &a = op.strided_input(0), &b = op.strided_input(3);
  const IntegerTerms terms = qlinear_terms(op, 6);
  if (is_byte(a.type) && is_byte(b.type) && is_byte(op.output_type(0)))
    return multiply(op, a, b, terms, op.output(0));
  const Operand left = dequantize(op, a, {as_column(op, terms.a_scale), as_column(op, terms.a_zero_point)});
  const Operand column = b.rank() == 1 ? as_column(op, b) : b;
  const Operand real = op.call("MatMul", {left, dequantize(op, column, {terms.b_scale, terms.b_zero_point})});
  quantize_output(op, op.reshaped(real, op.output_shape(0)), 6);
}

void infer_qgemm(Inference& op) {
  Dims a = op.dims(0), b = op.dims(3);
  check(a.size() == 2 && b.size() == 2, "A and B must have rank 2, not {} and {}", a.size(), b.size());
  if (is_set(op.node, "transA")) std::swap(a[0], a[1]);
  if (is_set(op.node, "transB")) std::swap(b[0], b[1]);
  Dims result = stacked_dims(a, b);
  check_per_tensor(op, 1);
  check_spread(op, {4, 5}, result, false);
  if (op.has_input(6)) check_broadcasts_to(op.dims(6), result, "C");
  check_per_tensor(op, 7);
  op.set_type(0, op.has_input(8) ? op.type(8) : f32);
  op.set_dims(0, std::move(result));
}

void bind_qgemm(Binding& op) {
  const auto factor = [&](size_t input, const char* flag) {
    return is_set(op.node, flag) ? op.strided_input(input).transposed(Shape{1, 0}) : op.strided_input(input);
  };
  const Operand a = factor(0, "transA"), b = factor(3, "transB"), &c = op.strided_input(6);
  IntegerTerms terms = qlinear_terms(op, 7);
  terms.fixed.factor = op.node.real("alpha");
  if ((!c || c.rank() < 2 || c.shape[0] == 1) && op.has_input(7) == op.has_input(8)) {
    terms.bias = c;
    return multiply(op, a, b, terms, op.output(0));
  }
  const Operand sums = op.temporary(i32, op.output_shape(0));
  multiply(op, a, b, {.a_zero_point = terms.a_zero_point, .b_zero_point = terms.b_zero_point}, sums);
  Program program(op);
  const Term wide = program.convert(program.read(sums), i64),
             total = program.convert(c ? wide + program.input(6) : wide, f32);
  const auto scale = [&](const Operand& values) {
    return program.read(op.reshaped(values, {values.size()}));
  };
  const Term real = total * (scale(terms.a_scale) * terms.fixed.factor * scale(terms.b_scale));
  // The zero point alone makes the result quantised, and the scale is 1 unless it is given.
  const auto single = [&](const Operand& value) { return op.reshaped(value, {}); };
  const Operand step = terms.y_scale ? single(terms.y_scale) : op.scalar(1, f32);
  program.write_output(0, terms.y_zero_point
                              ? quantized(op, real, {step, single(terms.y_zero_point)}, op.output_type(0))
                              : real / program.read(step));
}

// MatMulIntegerToFloat and DynamicQuantizeMatMul

/// The scales are factors that broadcast to the result. ONNX Runtime's optimiser leaves them in either order.
void check_result_scale(const Inference& op, size_t input) {
  if (may_equal(product(op.dims(input)), 1)) return;
  check(may_broadcast_to(op.dims(input), stacked_dims(op.dims(0), op.dims(1))),
        "{} of shape {} does not broadcast to the result", input_name(op, input), op.dims(input));
}

void multiply_to_float(Binding& op, const Operand& a, IntegerTerms terms) {
  const auto varies_along = [](const Operand& scale, size_t back) {
    return scale.rank() >= back && scale.shape[scale.rank() - back] != 1;
  };
  const auto fits = [&] { return !varies_along(terms.a_scale, 1) && !varies_along(terms.b_scale, 2); };
  if (!fits()) std::swap(terms.a_scale, terms.b_scale);
  const Operand& b = op.strided_input(1);
  if (fits()) return multiply(op, a, b, std::move(terms), op.output_as(0, f32));

  const Operand sums = op.temporary(i32, *to_numbers(stacked_dims(op.dims(0), op.dims(1))));
  multiply(op, a, b, {.a_zero_point = terms.a_zero_point, .b_zero_point = terms.b_zero_point}, sums);
  Program program(op);
  const auto real = [&](const Operand& values) { return program.convert(program.read(values), f32); };
  const Term scaled = real(sums) * real(terms.a_scale) * real(terms.b_scale);
  const Operand y =
      program.evaluate(program.convert(terms.bias ? scaled + real(terms.bias) : scaled, op.output_type(0)));
  op.set_output(0, op.reshaped(y, op.output_shape(0)));
}

void infer_to_float(Inference& op) {
  infer_int8_matmul(op, 1, {4}, {5, 6});
  for (const size_t input : {2, 3}) check_result_scale(op, input);
}

void bind_to_float(Binding& op) {
  multiply_to_float(op, op.strided_input(0),
                    {.a_zero_point = op.strided_input(4),
                     .a_scale = op.strided_input(2),
                     .b_zero_point = op.strided_input(5),
                     .b_scale = op.strided_input(3),
                     .bias = op.strided_input(6)});
}

void infer_dynamic_matmul(Inference& op) {
  infer_int8_matmul(op, 1, {}, {3, 4});
  check_result_scale(op, 2);
}

void bind_dynamic_matmul(Binding& op) {
  const std::vector<Operand> a = op.call("DynamicQuantizeLinear", {&op.strided_input(0), 1}, {}, 3);
  multiply_to_float(op, a[0],
                    {.a_zero_point = a[2],
                     .a_scale = a[1],
                     .b_zero_point = op.strided_input(3),
                     .b_scale = op.strided_input(2),
                     .bias = op.strided_input(4)});
}

// FusedMatMulInteger and QuantizedMatMul. If transposed, B is one matrix.

void infer_fused(Inference& op) {
  /// The most products of two centred bytes whose sum is sure to fit in 32 bits.
  constexpr int64_t deepest_exact_sum = INT32_MAX / (255 * 255);
  check(op.rank(fused_input::b) > 1, "B must have rank 2 or more");
  infer_int8_matmul(op, fused_input::b, {fused_input::a_zero_point}, {fused_input::b_zero_point});
  guard_fused_integers(op);
  const Dims& result = *op.inferred_outputs(0).dims;
  Dims row(result.size(), 1);
  row.back() = result.back();
  for (const size_t input : {fused_input::b_scale, fused_input::bias})
    op.guard(!op.has_input(input) || may_broadcast_to(op.dims(input), row));
  const Dim depth = op.dims(0).back();
  op.guard(op.node.integer("may_wrap") || !depth.known() || depth.value() <= deepest_exact_sum);
}

template <IntegerTerms (*terms_of)(Binding&)>
void bind_fused(Binding& op) {
  IntegerTerms terms = terms_of(op);
  for (Operand* values : {&terms.b_scale, &terms.bias}) {
    if (*values && values->rank() > 1) *values = op.reshaped(*values, {values->size()});
  }
  const Operand& b = op.strided_input(1);
  multiply(op, op.strided_input(0), is_set(op.node, "transB") ? b.transposed(Shape{1, 0}) : b,
           std::move(terms), op.output(0));
}

}  // namespace

#define BYTES "int8|uint8"
#define EIGHT_BITS BYTES "|float8e4m3fn|float8e4m3fnuz|float8e5m2|float8e5m2fnuz"

extern const Operator op_MatMulInteger = {
    .name = "MatMulInteger",
    .versions = "10",
    .inputs = "A:T1 B:T2 a_zero_point:T1? b_zero_point:T2?",
    .outputs = "Y:T3",
    .types = "T1=" BYTES " T2=" BYTES " T3=int32",
    .infer = infer_matmul_integer,
    .bind = bind_matmul_integer,
    .prepare = prepare_matrix<1>,
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>, .row_parameters = inputs_at<2>},
};

extern const Operator op_QLinearMatMul = {
    .name = "QLinearMatMul",
    .versions = "10 21",
    .inputs = "a:T1 a_scale:TS a_zero_point:T1 b:T2 b_scale:TS b_zero_point:T2 y_scale:TS y_zero_point:T3",
    .outputs = "y:T3",
    .types = "TS=float|float16|bfloat16 T1=" EIGHT_BITS " T2=" EIGHT_BITS " T3=" EIGHT_BITS,
    .infer = infer_qlinear_matmul,
    .bind = bind_qlinear_matmul,
    .prepare = prepare_qlinear_matmul,
    .calls = "MatMul",
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>, .row_parameters = inputs_at<1, 2, 6, 7>},
};

extern const Operator op_ms_QGemm = {
    .name = "QGemm",
    .domain = microsoft_domain,
    .inputs =
        "A:TA a_scale:T a_zero_point:TA B:TB b_scale:T b_zero_point:TB C:TC? y_scale:T? y_zero_point:TYZ?",
    .outputs = "Y:TY",
    .types = "T=float TA=" BYTES " TB=" BYTES " TC=int32 TYZ=" BYTES " TY=float|" BYTES,
    .attributes = "alpha:float=1 transA:int=0 transB:int=0",
    .infer = infer_qgemm,
    .bind = bind_qgemm,
    .prepare = prepare_matrix<3>,
    .traits = {.family = Family::gemm},
};

extern const Operator op_ms_MatMulIntegerToFloat = {
    .name = "MatMulIntegerToFloat",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 a_scale:T3 b_scale:T3 a_zero_point:T1? b_zero_point:T2? bias:T3?",
    .outputs = "Y:T3",
    .types = "T1=" BYTES " T2=" BYTES " T3=float|float16",
    .infer = infer_to_float,
    .bind = bind_to_float,
    .prepare = prepare_matrix<1>,
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>, .row_parameters = inputs_at<2, 4>},
};

extern const Operator op_ms_DynamicQuantizeMatMul = {
    .name = "DynamicQuantizeMatMul",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 b_scale:T1 b_zero_point:T2? bias:T1?",
    .outputs = "Y:T1",
    .types = "T1=float T2=" BYTES,
    .infer = infer_dynamic_matmul,
    .bind = bind_dynamic_matmul,
    .prepare = prepare_matrix<1>,
    .calls = "DynamicQuantizeLinear",
    .traits = {.family = Family::gemm},
};

#define MATMUL_ATTRIBUTES " may_wrap:int=1 transB:int=0"

extern const Operator op_FusedMatMulInteger = {
    .name = "FusedMatMulInteger",
    .domain = internal_domain,
    .inputs = fused_integer_inputs,
    .outputs = "Y:T",
    .types = fused_real_types,
    .attributes = FUSED_REAL_ATTRIBUTES MATMUL_ATTRIBUTES,
    .infer = infer_fused,
    .bind = bind_fused<real_result_terms>,
    .prepare = prepare_matrix<1>,
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0, 7>, .row_parameters = inputs_at<2, 4>},
};

extern const Operator op_QuantizedMatMul = {
    .name = "QuantizedMatMul",
    .domain = internal_domain,
    .inputs = fused_integer_inputs,
    .outputs = "Y:T",
    .types = fused_requantizing_types,
    .attributes = REQUANTIZATION_ATTRIBUTES MATMUL_ATTRIBUTES,
    .infer = infer_fused,
    .bind = bind_fused<requantizing_terms>,
    .prepare = prepare_matrix<1>,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
