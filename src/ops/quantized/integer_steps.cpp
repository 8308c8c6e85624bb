#include "ops/quantized/integer_steps.h"

#include "base/arithmetic.h"

namespace lissom {
namespace {

using enum ElementType;

/// A zero or a scale as a step keeps it.
struct SpreadRef {
  SpreadRef(const Operand& operand) : ref(operand.ref), stride(operand && operand.size() != 1) {}

  template <class T>
  Spread<T> in(const Run& run) const {
    return {run.data<T>(ref), stride};
  }

  Ref ref;
  int64_t stride;
};

struct ProductStep {
  void operator()(Run& run) const {
    IntegerProductData data = fixed;
    data.a = run.data<uint8_t>(a);
    data.row_zeros = a_zero.in<uint8_t>(run);
    data.row_scales = a_scale.in<float>(run);
    if (b) data.b = run.data(b);
    data.out = run.data(out);
    data.residual = run.data<float>(residual);
    IntegerFinish& finish = data.finish;
    finish.column_zeros = b_zero.in<uint8_t>(run);
    finish.column_scales = b_scale.in<float>(run);
    finish.integer_bias = run.data<int32_t>(integer_bias);
    finish.bias = run.data<float>(bias);
    if (y_scale) finish.divisor = *run.data<float>(y_scale);
    if (y_zero) finish.zero = finish.type == i8 ? *run.data<int8_t>(y_zero) : *run.data<uint8_t>(y_zero);
    const int64_t bytes = product.scratch_bytes();
    run.parallel_for(threads, product.task_count(), [&](int64_t task, int worker) {
      product.run(data, task, run.data(scratch) + worker * bytes);
    });
  }

  IntegerProduct product;
  int threads;
  IntegerProductData fixed;
  Ref a, b, out, residual, integer_bias, bias, y_scale, y_zero;
  SpreadRef a_zero, a_scale, b_zero, b_scale;
  Ref scratch;
};

}  // namespace

std::shared_ptr<const void> prepare_integer_matrix(Preparation& op, size_t input, bool transposed) {
  const Tensor* b = op.constant(input);
  if (!b || b->rank() != 2 || b->size() == 0 || (b->type() != i8 && b->type() != u8)) return nullptr;
  const int64_t depth = b->shape()[transposed], columns = b->shape()[!transposed];
  const Isa isa = active_isa();
  const std::string layout = format_text("quads {} {}", name_of(isa), transposed);
  return op.pack(input, layout, packed_integer_bytes(isa, depth, columns), [&](void* packed) {
    const ByteMatrix source{static_cast<const uint8_t*>(b->data()), transposed ? 1 : columns,
                            transposed ? depth : 1, b->type() == i8};
    pack_integers(isa, static_cast<std::byte*>(packed), source, depth, columns);
  });
}

IntegerWeights pack_matrices(Binding& op, const Operand& matrices) {
  const Isa isa = active_isa();
  const int64_t bytes = packed_integer_bytes(isa, matrices.shape[1], matrices.shape[2]);
  const Ref packed = op.scratch(checked_multiply(bytes, matrices.shape[0]));
  const int threads = op.threads_for(0.1 * static_cast<double>(matrices.size()));
  op.step([=](Run& run) {
    const Shape &shape = matrices.shape, &strides = matrices.strides;
    run.parallel_for(threads, shape[0], [&](int64_t i, int) {
      const uint8_t* start = run.data<uint8_t>(matrices) + (shape[1] > 0 ? i * strides[0] : 0);
      pack_integers(isa, run.data(packed) + i * bytes, {start, strides[1], strides[2], matrices.type == i8},
                    shape[1], shape[2]);
    });
  });
  return {nullptr, packed, matrices.type == i8};
}

void emit_integer_product(Binding& op, IntegerProductShape shape, const Operand& a, const IntegerWeights& b,
                          const IntegerTerms& terms, const Operand& out) {
  const Isa isa = active_isa();
  const double operations = shape.operations();
  const int threads = op.threads_for(shape.nanoseconds());
  ProductStep step{.product = IntegerProduct(isa, best_byte_dot(isa), std::move(shape), threads),
                   .threads = threads,
                   .fixed = {.a_is_signed = a.type == i8,
                             .b = b.prepared,
                             .finish = {.type = out.type, .b_is_signed = b.is_signed, .factor = terms.factor},
                             .activation = terms.activation},
                   .a = a.ref,
                   .b = b.ref,
                   .out = out.ref,
                   .residual = terms.residual.ref,
                   .y_scale = terms.y_scale.ref,
                   .y_zero = terms.y_zero.ref,
                   .a_zero = terms.a_zero,
                   .a_scale = terms.a_scale,
                   .b_zero = terms.b_zero,
                   .b_scale = terms.b_scale};
  (terms.bias.type == i32 ? step.integer_bias : step.bias) = terms.bias.ref;
  step.scratch = op.scratch(checked_multiply(step.product.scratch_bytes(), threads));
  op.step(std::move(step), operations);
}

}  // namespace lissom
