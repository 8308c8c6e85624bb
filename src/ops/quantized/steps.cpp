#include "ops/quantized/steps.h"

#include "base/arithmetic.h"

namespace lissom {
namespace {

using enum ElementType;

}  // namespace

std::shared_ptr<const void> prepare_integer_matrix(Preparation& op, size_t input, bool transposed) {
  const Tensor* b = op.constant(input);
  if (!b || b->rank() != 2 || b->size() == 0 || (b->type() != i8 && b->type() != u8)) return nullptr;
  const int64_t depth = b->shape()[transposed], columns = b->shape()[!transposed];
  const IntegerUnit unit;
  const std::string layout = format_text("quads {} {}", name_of(unit.isa, unit.dot), transposed);
  return op.pack(input, layout, unit.packed_bytes(depth, columns), [&](void* packed) {
    const ByteMatrix source{static_cast<const uint8_t*>(b->data()), transposed ? 1 : columns,
                            transposed ? depth : 1, b->type() == i8};
    unit.pack(static_cast<std::byte*>(packed), source, depth, columns);
  });
}

IntegerWeights pack_matrices(Binding& op, const Operand& matrices) {
  const IntegerUnit unit;
  const int64_t bytes = unit.packed_bytes(matrices.shape[1], matrices.shape[2]);
  const Ref packed = op.scratch(checked_multiply(bytes, matrices.shape[0]));
  const int threads = op.threads_for(0.1 * static_cast<double>(matrices.size()));
  op.step([=](Run& run) {
    const Shape &shape = matrices.shape, &strides = matrices.strides;
    run.parallel_for(threads, shape[0], [&](int64_t i, int) {
      const uint8_t* start = run.data<uint8_t>(matrices) + (shape[1] > 0 ? i * strides[0] : 0);
      unit.pack(run.data(packed) + i * bytes, {start, strides[1], strides[2], matrices.type == i8}, shape[1],
                shape[2]);
    });
  });
  return {nullptr, packed, matrices.type == i8};
}

IntegerRefs::IntegerRefs(const Operand& a, const IntegerWeights& b, const IntegerTerms& terms,
                         const Operand& out)
    : fixed_{.a_is_signed = a.type == i8, .b = b.prepared, .finish = terms.fixed},
      a_(a.ref),
      b_(b.ref),
      out_(out.ref),
      residual_(terms.residual.ref),
      a_zero_(terms.a_zero.ref),
      a_scale_(terms.a_scale.ref),
      b_zero_(terms.b_zero.ref),
      b_scale_(terms.b_scale.ref),
      y_zero_(terms.y_zero.ref),
      y_scale_(terms.y_scale.ref) {
  const auto stride = [](const Operand& values) { return values && values.size() != 1; };
  Int8Epilogue& finish = fixed_.finish;
  finish.type = out.type;
  finish.b_is_signed = b.is_signed;
  fixed_.row_zeros.stride = stride(terms.a_zero);
  fixed_.row_scales.stride = stride(terms.a_scale);
  finish.column_zeros.stride = stride(terms.b_zero);
  finish.column_scales.stride = stride(terms.b_scale);
  (terms.bias.type == i32 ? integer_bias_ : bias_) = terms.bias.ref;
}

Int8GemmData IntegerRefs::in(const Run& run) const {
  Int8GemmData data = fixed_;
  data.a = run.data<uint8_t>(a_);
  data.row_zeros.data = run.data<uint8_t>(a_zero_);
  data.row_scales.data = run.data<float>(a_scale_);
  if (b_) data.b = run.data(b_);
  data.out = run.data(out_);
  data.residual = run.data(residual_);
  Int8Epilogue& finish = data.finish;
  finish.column_zeros.data = run.data<uint8_t>(b_zero_);
  finish.column_scales.data = run.data<float>(b_scale_);
  finish.integer_bias = run.data<int32_t>(integer_bias_);
  finish.bias = run.data<float>(bias_);
  if (y_scale_) {
    const bool is_signed = finish.type == i8;
    finish.codes.product = {*run.data<float>(y_scale_), *run.data<uint8_t>(y_zero_) ^ (is_signed ? 128 : 0),
                            is_signed};
  }
  return data;
}

void emit_int8_gemm(Binding& op, Int8GemmShape shape, const Operand& a, const IntegerWeights& b,
                    const IntegerTerms& terms, const Operand& out) {
  const double operations = shape.operations();
  const int threads = op.threads_for(shape.nanoseconds());
  emit_integer_plan(op, Int8Gemm({}, std::move(shape), threads), threads, {a, b, terms, out}, operations);
}

}  // namespace lissom
