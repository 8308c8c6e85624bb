// MatMul, Gemm and FusedMatMul.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/features.h"
#include "ops/core/preparation.h"
#include "ops/gemm/steps.h"
#include "ops/gemm/wide_products.h"

namespace lissom {
namespace {

using enum ElementType;

/// Whether loading proves that B is one f32 matrix, and not a constant. A slim build then streams it.
bool has_fed_matrix(const Node& node) {
  const Edge& b = *node.inputs[1];
  return !b.constant && b.inferred.type == f32 && b.inferred.dims && b.inferred.dims->size() == 2;
}

/// Packs a constant matrix B, in one layout for all three operators.
std::shared_ptr<const void> prepare_matrix(Preparation& op) {
  // Without rewrites, dequantised weights are no constants either. They do not count.
  if (op.may_rewrite && has_fed_matrix(op.node)) note_use("fed-products");
  const Tensor* b = op.constant(1);
  if (!b || b->rank() != 2 || b->size() == 0 || !computes_in_f32(b->type())) return nullptr;
  const bool transposed = is_set(op.node, "transB");
  const int64_t depth = b->shape()[transposed], columns = b->shape()[!transposed];
  const MicroKernel& kernel = float_microkernels(b->type()).packer();
  const std::string layout =
      format_text("panels {} {} {} {}", name_of(kernel.isa), kernel.layout, b->shape(), transposed);
  const WeightMatrix source{
      {b->data(), transposed ? 1 : columns, transposed ? depth : 1}, b->type(), depth, columns};
  return op.pack(1, layout, kernel.packed_bytes(depth, columns),
                 [&](void* packed) { kernel.pack(packed, source); });
}

Operand with_axis(Operand operand, size_t position) {
  operand.shape.insert(position, 1);
  operand.strides.insert(position, 0);
  return operand;
}

Operand with_last_axes_swapped(Operand operand) {
  const size_t last = operand.rank() - 1;
  std::swap(operand.shape[last], operand.shape[last - 1]);
  std::swap(operand.strides[last], operand.strides[last - 1]);
  return operand;
}

/// The second input in a type, and untransposed.
Operand right_operand(Binding& op, ElementType type) {
  const Operand b = op.converted(op.strided_input(1), type);
  return b.rank() == 1 ? with_axis(b, 1) : is_set(op.node, "transB") ? with_last_axes_swapped(b) : b;
}

/// Multiplies matrices in f32, or stacks of them. Packed weights and a residual need single matrices.
void multiply_stacks(Binding& op, const Operand& left, const Operand& out, EpilogueOperands epilogue) {
  const Operand a = f32_rows(op, left, left.rank() - 1);
  const void* const packed = op.prepared<void>();
  const Operand b = packed ? op.strided_input(1) : right_operand(op, f32);
  GemmPart part;
  describe_stacks(part.shape, a, b, out);
  part.shape.b_is_packed = packed != nullptr;
  if (epilogue.residual) {
    epilogue.residual = f32_rows(op, as_matrix(op, epilogue.residual), 1);
    part.shape.residual_steps[3] = epilogue.residual.strides[0];
  }
  const auto choose = packed ? nullptr : if_linked<unpacked_microkernels>();
  emit_gemm(op, choose ? choose(part.shape, has_fed_matrix(op.node)) : float_microkernels(b.type), {&part, 1},
            a.ref, {packed, packed ? Ref() : b.ref, nullptr, b.type}, out.ref, epilogue);
}

/// All the rows of the result as one matrix.
Operand rows_of(const Operand& out, const Operand& a) {
  return {out.type, {a.shape[0], out.size() / a.shape[0]}, out.ref};
}

/// Multiplies all the rows of A by one matrix.
void multiply_rows(Binding& op, const Operand& a, const Operand& out, const EpilogueOperands& epilogue) {
  const Operand rows = as_matrix(op, a);
  multiply_stacks(op, rows, rows_of(out, rows), epilogue);
}

// MatMul

void infer_matmul(Inference& op) { op.set_dims(0, matmul_dims(op.dims(0), op.dims(1))); }

void bind_matmul(Binding& op) {
  const ElementType type = op.type(0);
  const ElementType wide = computes_in_f32(type) ? f32 : size_of(type) >= 4 ? type : i32;
  Operand a = op.strided_input(0), out = op.output_as(0, wide);
  const Shape& b_shape = op.shape(1);
  if (b_shape.size() <= 2 || element_count(b_shape.slice(0, b_shape.size() - 2)) == 1) {
    a = as_matrix(op, a);
    out = rows_of(out, a);
  } else if (a.rank() == 1) {
    a = with_axis(a, 0);
    out = with_axis(out, out.rank() - 1);
  }
  if (wide == f32) return multiply_stacks(op, a, out, {});
  linked<emit_wide_matmul>()(op, a, right_operand(op, wide), out);
}

// Gemm

/// Before opset 29, ONNX Runtime takes a vector for a matrix of one row.
bool takes_vector_as_row(const Inference& op) { return op.node.opset < 29 && op.rank(0) == 1; }

void infer_gemm(Inference& op) {
  Dims result = op.dims(0);
  if (takes_vector_as_row(op)) result.insert(0, 1);
  const Dims& b = op.dims(1);
  if (op.node.opset < 29) check(result.size() == 2, "A must have rank 2, not {}", result.size());
  check(!result.empty(), "A must have rank 1 or more");
  check(b.size() == 2, "B must have rank 2, not {}", b.size());
  if (result.size() > 1 && is_set(op.node, "transA")) std::swap(result.back(), result[result.size() - 2]);
  const bool transposed = is_set(op.node, "transB");
  check(may_equal(result.back(), b[transposed]), "A has {} columns, but B has {} rows", result.back(),
        b[transposed]);
  result.back() = b[!transposed];
  if (op.has_input(2))
    check(may_broadcast_to(op.dims(2), result), "C of shape {} cannot be broadcast to {}", op.dims(2),
          result);
  op.set_dims(0, std::move(result));
}

Operand scaled(Binding& op, const Operand& x, float factor) {
  Operand y = op.temporary(f32, x.shape);
  op.copy(y, x);
  op.step([y = y.ref, count = y.size(), factor](Run& run) {
    for (float& value : std::span(run.data<float>(y), count)) value *= factor;
  });
  return y;
}

void bind_gemm(Binding& op) {
  const float alpha = op.node.real("alpha"), beta = op.node.real("beta");
  Operand a = op.strided_input(0), c = beta == 0 ? Operand() : op.strided_input(2);
  if (takes_vector_as_row(op)) a = with_axis(a, 0);
  if (a.rank() > 1 && is_set(op.node, "transA")) a = with_last_axes_swapped(a);
  if (!computes_in_f32(op.type(0))) return linked<bind_wide_gemm>()(op, a, right_operand(op, op.type(1)), c);

  const Operand out = op.output_as(0, f32);
  const int64_t columns = out.shape.back();
  EpilogueOperands epilogue;
  if (alpha != 1) epilogue.scale = op.arranged(op.scalar(alpha, f32).expanded({columns}));
  if (c) {
    c = op.converted(c, f32);
    if (beta != 1) c = scaled(op, c, beta);
    if (c.rank() == 0 || c.size() == c.shape.back()) {
      epilogue.bias = op.arranged(op.reshaped(c, {c.size()}).expanded({columns}));
    } else {
      epilogue.residual = c.expanded(out.shape);
    }
  }
  multiply_rows(op, a, out, epilogue);
}

// FusedMatMul

void infer_fused_matmul(Inference& op) {
  Dims result = op.dims(0);
  const Dims& b = op.dims(1);
  const bool transposed = is_set(op.node, "transB");
  if (!op.guard(!result.empty() && b.size() == 2 && may_equal(result.back(), b[transposed]))) return;
  result.back() = b[!transposed];
  if (guard_fused(op, result, result.back())) op.set_dims(0, std::move(result));
}

void bind_fused_matmul(Binding& op) {
  multiply_rows(op, op.strided_input(0), op.output(0), fused_epilogue(op));
}

}  // namespace

Dims matmul_dims(const Dims& a, const Dims& b) {
  check(!a.empty() && !b.empty(), "the inputs must have rank 1 or more");
  const size_t a_batch = a.size() - std::min<size_t>(a.size(), 2),
               b_batch = b.size() - std::min<size_t>(b.size(), 2);
  check(may_equal(a.back(), b[b_batch]), "A has {} columns, but B has {} rows", a.back(), b[b_batch]);
  Dims result = broadcast(a.slice(0, a_batch), b.slice(0, b_batch));
  if (a.size() > 1) result.push_back(a[a_batch]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

extern const Operator op_MatMul = {
    .name = "MatMul",
    .versions = "1 9 13",
    .inputs = "A:T B:T",
    .outputs = "Y:T",
    .types = "T=numbers",
    .narrow_inputs = "B:constant",
    .infer = infer_matmul,
    .bind = bind_matmul,
    .prepare = prepare_matrix,
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>},
};

extern const Operator op_Gemm = {
    .name = "Gemm",
    .versions = "1 6 7 9 11 13 29",
    .inputs = "A:T B:T C:T?",
    .outputs = "Y:T",
    .types = "T=numbers",
    .attributes = "alpha:float=1 beta:float=1 transA:int=0 transB:int=0 broadcast:int?@..6",
    .narrow_inputs = "B:constant",
    .infer = infer_gemm,
    .bind = bind_gemm,
    .prepare = prepare_matrix,
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0, 2>},
};

extern const Operator op_FusedMatMul = {
    .name = "FusedMatMul",
    .domain = internal_domain,
    .inputs = "A:T B:T bias:T? scale:T? residual:T? shift:T?",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = "transB:int=0 activation:int=0 alpha:float=0 beta:float=0",
    .narrow_inputs = "B:constant",
    .infer = infer_fused_matmul,
    .bind = bind_fused_matmul,
    .prepare = prepare_matrix,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
