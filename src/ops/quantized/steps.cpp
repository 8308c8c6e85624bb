#include "ops/quantized/steps.h"

#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

/// The data of a GEMM or a depthwise kernel as a step keeps it.
class IntegerRefs {
 public:
  IntegerRefs(const Operand& a, const IntegerWeights& b, const IntegerTerms& terms, const Operand& out);
  /// The result points to `quantization`, which this fills.
  GemmData in(const Run& run, Int8Quantization& quantization) const;

 private:
  Int8Quantization fixed_;
  const std::byte* prepared_;
  Ref a_, b_, out_, residual_, a_zero_point_, a_scale_, b_zero_point_, b_scale_, y_zero_point_, y_scale_,
      integer_bias_, bias_;
};

IntegerRefs::IntegerRefs(const Operand& a, const IntegerWeights& b, const IntegerTerms& terms,
                         const Operand& out)
    : fixed_{.a_is_signed = a.type == i8, .epilogue = terms.fixed},
      prepared_(b.prepared),
      a_(a.ref),
      b_(b.ref),
      out_(out.ref),
      residual_(terms.residual.ref),
      a_zero_point_(terms.a_zero_point.ref),
      a_scale_(terms.a_scale.ref),
      b_zero_point_(terms.b_zero_point.ref),
      b_scale_(terms.b_scale.ref),
      y_zero_point_(terms.y_zero_point.ref),
      y_scale_(terms.y_scale.ref) {
  const auto stride = [](const Operand& values) { return values && values.size() != 1; };
  Int8Epilogue& epilogue = fixed_.epilogue;
  epilogue.type = out.type;
  epilogue.b_is_signed = b.is_signed;
  fixed_.row_zero_points.stride = stride(terms.a_zero_point);
  fixed_.row_scales.stride = stride(terms.a_scale);
  epilogue.column_zero_points.stride = stride(terms.b_zero_point);
  epilogue.column_scales.stride = stride(terms.b_scale);
  (terms.bias.type == i32 ? integer_bias_ : bias_) = terms.bias.ref;
}

GemmData IntegerRefs::in(const Run& run, Int8Quantization& quantization) const {
  quantization = fixed_;
  quantization.row_zero_points.data = run.data<uint8_t>(a_zero_point_);
  quantization.row_scales.data = run.data<float>(a_scale_);
  Int8Epilogue& epilogue = quantization.epilogue;
  epilogue.column_zero_points.data = run.data<uint8_t>(b_zero_point_);
  epilogue.column_scales.data = run.data<float>(b_scale_);
  epilogue.integer_bias = run.data<int32_t>(integer_bias_);
  epilogue.bias = run.data<float>(bias_);
  if (y_scale_) {
    const bool is_signed = epilogue.type == i8;
    epilogue.requantization.product = {*run.data<float>(y_scale_),
                                       *run.data<uint8_t>(y_zero_point_) ^ (is_signed ? 128 : 0), is_signed};
  }
  return {.a = run.data(a_),
          .b = b_ ? run.data(b_) : prepared_,
          .out = run.data(out_),
          .residual = run.data(residual_),
          .quantization = &quantization};
}

}  // namespace

const MicroKernel& int8_packer() { return MicroKernels::of<WeightFormat::int8>().packer(); }

std::shared_ptr<const void> prepare_integer_matrix(Preparation& op, size_t input, bool transposed) {
  const Tensor* b = op.constant(input);
  if (!b || b->rank() != 2 || b->size() == 0 || (b->type() != i8 && b->type() != u8)) return nullptr;
  const int64_t depth = b->shape()[transposed], columns = b->shape()[!transposed];
  const MicroKernel& kernel = int8_packer();
  const std::string layout = format_text("panels {} {} {}", name_of(kernel.isa), kernel.layout, transposed);
  const WeightMatrix source{
      {b->data(), transposed ? 1 : columns, transposed ? depth : 1}, b->type(), depth, columns};
  return op.pack(input, layout, kernel.packed_bytes(depth, columns),
                 [&](void* packed) { kernel.pack(packed, source); });
}

IntegerWeights pack_matrices(Binding& op, const Operand& matrices) {
  const MicroKernel* kernel = &int8_packer();
  const int64_t bytes = kernel->packed_bytes(matrices.shape[1], matrices.shape[2]);
  const Ref packed = op.scratch(checked_multiply(bytes, matrices.shape[0]));
  const int threads = op.threads_for(0.1 * static_cast<double>(matrices.size()));
  op.step([=](Run& run) {
    const Shape &shape = matrices.shape, &strides = matrices.strides;
    run.parallel_for(threads, shape[0], [&](int64_t i, int) {
      const uint8_t* start = run.data<uint8_t>(matrices) + (shape[1] > 0 ? i * strides[0] : 0);
      kernel->pack(run.data(packed) + i * bytes,
                   {{start, strides[1], strides[2]}, matrices.type, shape[1], shape[2]});
    });
  });
  return {nullptr, packed, matrices.type == i8};
}

void emit_int8_gemm(Binding& op, GemmShape shape, const Operand& a, const IntegerWeights& b,
                    const IntegerTerms& terms, const Operand& out) {
  shape.result_size = static_cast<int64_t>(size_of(out.type));
  const double operations = shape.operations();
  GemmPart part{std::move(shape)};
  op.step(
      [gemm = GemmStep(op, MicroKernels::of<WeightFormat::int8>(), {&part, 1}),
       refs = IntegerRefs(a, b, terms, out)](Run& run) {
        Int8Quantization quantization;
        gemm.run(run, refs.in(run, quantization));
      },
      operations);
}

void emit_int8_depthwise(Binding& op, const Int8DepthwiseShape& shape, const Operand& a,
                         const IntegerWeights& b, const IntegerTerms& terms, const Operand& out) {
  Int8Depthwise plan(active_target(), shape);
  const int threads = op.threads_for(shape.nanoseconds());
  const int64_t bytes = plan.scratch_bytes();
  const Ref scratch = op.scratch(checked_multiply(bytes, threads));
  op.step(
      [=, plan = std::move(plan), refs = IntegerRefs(a, b, terms, out)](Run& run) {
        Int8Quantization quantization;
        const GemmData data = refs.in(run, quantization);
        run.parallel_ranges(threads, plan.task_count(), 1, [&](int64_t begin, int64_t end, int worker) {
          plan.run(data, begin, end, run.data(scratch) + worker * bytes);
        });
      },
      shape.operations());
}

}  // namespace lissom
