#include "ops/weight_only/steps.h"

#include "ops/gemm/steps.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

/// The rows of the first input in f32, padded with zeros to whole blocks.
Operand padded_rows(Binding& op, int64_t rows, int64_t padded_depth) {
  const int64_t depth = op.shape(0).back(), padding = padded_depth - depth;
  Operand a = op.reshaped(op.input_as(0, f32), {rows, depth});
  if (padding == 0) return a;
  const Operand padded = op.temporary(f32, {rows, padded_depth});
  op.copy(padded.sliced(1, 0, depth), a);
  op.copy(padded.sliced(1, depth, padding), op.scalar(0, f32).expanded({rows, padding}));
  return padded;
}

}  // namespace

int64_t size_attribute(const Node& node, const char* name) {
  const int64_t size = node.integer(name);
  check(size >= 0 && size <= INT32_MAX, "{} must be from 0 to 2^31 - 1, not {}", name, size);
  return size;
}

void infer_weight_only_gemm(Inference& op, int64_t depth, int64_t columns) {
  Dims result = op.dims(0);
  check(!result.empty(), "A must have rank 1 or more");
  check(may_equal(result.back(), depth), "A has {} columns, but the weights need {}", result.back(), depth);
  result.back() = columns;
  op.set_dims(0, std::move(result));
}

void check_size(const Inference& op, size_t input, int64_t size) {
  if (!op.has_input(input)) return;
  check(may_equal(product(op.dims(input)), size), "{} must have {} elements, not the shape {}",
        input_name(op, input), size, op.dims(input));
}

void multiply_by_decoded(Binding& op, const Operand& weights, const Operand& bias) {
  Operand y = op.call("MatMul", {op.converted(op.strided_input(0), f32), weights});
  if (bias) y = op.call("Add", {y, op.reshaped(bias, {bias.size()})});
  op.set_output(0, op.converted(y, op.output_type(0)));
}

const MicroKernel& weight_only_packer() { return MicroKernels::of<WeightFormat::blockwise>().packer(); }

void emit_weight_only_gemm(Binding& op, const WeightOnlyFormat& format, bool may_quantize_a,
                           const PackedWeightOnly& b, const Operand& bias) {
  const Operand out = op.output_as(0, f32);
  const int64_t columns = out.shape.back(), rows = out.size() / columns;
  GemmPart part{GemmShape::of_matrices(rows, format.depth(), columns)};
  part.shape.format = format;
  part.shape.may_quantize_a = may_quantize_a;
  const double operations = part.shape.operations();
  const Ref a = padded_rows(op, rows, format.depth()).ref;
  op.step(
      [a, b, bias = bias.ref, out = out.ref,
       gemm = GemmStep(op, MicroKernels::of<WeightFormat::blockwise>(), {&part, 1})](Run& run) {
        gemm.run(run, {.a = run.data(a),
                       .b = b.quantized.data<uint32_t>(run),
                       .out = run.data(out),
                       .epilogue = {.bias = run.data<float>(bias)},
                       .block_scales = b.scales.data<std::byte>(run),
                       .block_zero_points = b.zero_points.data<std::byte>(run)});
      },
      operations);
}

}  // namespace lissom
