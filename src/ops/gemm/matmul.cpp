// MatMul, Gemm and FusedMatMul.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/features.h"
#include "ops/core/preparation.h"
#include "ops/gemm/plain_loops.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

/// Packs a constant matrix B, in one layout for all three operators.
std::shared_ptr<const void> prepare_matrix(Preparation& op) {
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

/// A matrix, or a stack of them, broadcast to the batch of `out`.
Operand stacked_like(const Operand& matrices, const Operand& out) {
  Shape shape(out.shape.slice(0, out.rank() - 2));
  shape.append(matrices.shape.from(matrices.rank() - 2));
  return matrices.expanded(shape);
}

/// All leading axes as one.
Operand as_matrix(Binding& op, const Operand& operand) {
  return op.reshaped(operand,
                     {element_count(operand.shape.slice(0, operand.rank() - 1)), operand.shape.back()});
}

/// Takes B from `prepare`, or else from the last two axes of the operand, which is in f32.
Weights take_matrix(Binding& op, const Operand& b, GemmShape& shape) {
  if (const void* packed = op.prepared<void>()) return {.prepared = packed, .type = op.type(1)};
  shape.b_is_packed = false;
  shape.b_row_stride = b.strides[b.rank() - 2];
  shape.b_column_stride = b.strides.back();
  return {nullptr, b.ref};
}

/// The second input in f32 and untransposed, unless it is packed.
Operand right_operand(Binding& op) {
  if (op.prepared<void>()) return {};
  const Operand b = op.converted(op.strided_input(1), f32);
  return b.rank() == 1 ? with_axis(b, 1) : is_set(op.node, "transB") ? with_last_axes_swapped(b) : b;
}

/// Multiplies all the rows of A by one matrix.
void multiply_rows(Binding& op, const Operand& a, const Operand& out, EpilogueOperands epilogue) {
  const Operand rows = f32_rows(op, as_matrix(op, a), 1);
  GemmPart part;
  GemmShape& shape = part.shape;
  shape.grid[3] = rows.shape[0];
  shape.depth = rows.shape[1];
  shape.columns = shape.out_steps[3] = out.size() / rows.shape[0];
  shape.a_steps[3] = rows.strides[0];
  if (epilogue.residual) {
    epilogue.residual = f32_rows(op, as_matrix(op, epilogue.residual), 1);
    shape.residual_steps[3] = epilogue.residual.strides[0];
  }
  const Weights b = take_matrix(op, right_operand(op), shape);
  emit_gemm(op, {&part, 1}, rows.ref, b, out.ref, epilogue);
}

void multiply_stacks(Binding& op, const Operand& left, const Operand& out) {
  const size_t last = out.rank() - 1;
  const Operand a = stacked_like(f32_rows(op, left, left.rank() - 1), out);
  const Operand b = stacked_like(right_operand(op), out);
  GemmPart part;
  GemmShape& shape = part.shape;
  shape.grid[3] = out.shape[last - 1];
  shape.depth = a.shape[last];
  shape.columns = shape.out_steps[3] = out.shape[last];
  shape.a_steps[3] = a.strides[last - 1];
  for (size_t axis = 0; axis + 1 < last; ++axis) {
    if (out.shape[axis] > 1)
      shape.batch.push_back(
          {out.shape[axis], a.strides[axis], b.strides[axis] * int64_t{sizeof(float)}, out.strides[axis]});
  }
  const Weights matrices = take_matrix(op, b, shape);
  emit_gemm(op, {&part, 1}, a.ref, matrices, out.ref, {});
}

// MatMul

void infer_matmul(Inference& op) { op.set_dims(0, matmul_dims(op.dims(0), op.dims(1))); }

void bind_matmul(Binding& op) {
  const ElementType type = op.type(0);
  const ElementType wide = computes_in_f32(type) ? f32 : type == f64 || type == u64 ? type : i64;
  Operand a = op.strided_input(0), out = op.output_as(0, wide);
  const Shape& b_shape = op.shape(1);
  if (wide == f32 && (b_shape.size() <= 2 || element_count(b_shape.slice(0, b_shape.size() - 2)) == 1)) {
    return multiply_rows(op, a, out, {});
  }
  if (b_shape.size() == 1) out = with_axis(out, out.rank());
  if (a.rank() == 1) {
    a = with_axis(a, 0);
    out = with_axis(out, out.rank() - 1);
  }
  if (wide == f32) return multiply_stacks(op, a, out);
  const Operand b = op.input_as(1, wide);
  linked<emit_plain_matmul>()(op, stacked_like(op.converted(a, wide), out),
                              stacked_like(b.rank() == 1 ? with_axis(b, 1) : b, out), out);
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

/// y = alpha * y + beta * c, in row-major order. Without c, its term is 0.
template <class T>
void emit_combination(Binding& op, const Operand& y, float alpha, Ref c, float beta) {
  op.step(
      [y = y.ref, count = y.size(), alpha = static_cast<T>(alpha), c, beta = static_cast<T>(beta)](Run& run) {
        T* results = run.data<T>(y);
        const T* terms = run.data<T>(c);
        for (int64_t i = 0; i < count; ++i)
          results[i] = terms ? alpha * results[i] + beta * terms[i] : alpha * results[i];
      });
}

void bind_plain_gemm(Binding& op, const Operand& a, const Operand& c, float alpha, float beta) {
  const ElementType type = op.type(0);
  const bool is_exact = type != f64 && alpha == 1 && (!c || beta == 1);
  const ElementType wide = !is_exact ? f64 : type == u64 ? u64 : i64;
  const Operand out = op.output_as(0, wide), b = op.input_as(1, wide);
  linked<emit_plain_matmul>()(op, as_matrix(op, op.converted(a, wide)),
                              is_set(op.node, "transB") ? with_last_axes_swapped(b) : b, as_matrix(op, out));
  const Ref terms = c ? op.arranged(op.converted(c, wide).expanded(out.shape)).ref : Ref{};
  (is_exact ? emit_combination<uint64_t> : emit_combination<double>)(op, out, alpha, terms,
                                                                     is_exact ? 1 : beta);
}

void bind_gemm(Binding& op) {
  const float alpha = op.node.real("alpha"), beta = op.node.real("beta");
  Operand a = op.strided_input(0), c = beta == 0 ? Operand() : op.strided_input(2);
  if (takes_vector_as_row(op)) a = with_axis(a, 0);
  if (a.rank() > 1 && is_set(op.node, "transA")) a = with_last_axes_swapped(a);
  if (!computes_in_f32(op.type(0))) return bind_plain_gemm(op, a, c, alpha, beta);

  const Operand out = op.output_as(0, f32);
  const int64_t columns = out.shape.back();
  EpilogueOperands epilogue;
  if (alpha != 1) epilogue.scale = op.arranged(op.scalar(alpha, f32).expanded({columns}));
  if (c) {
    c = op.converted(c, f32);
    if (beta != 1) {
      const Operand scaled = op.temporary(f32, c.shape);
      op.copy(scaled, c);
      emit_combination<float>(op, scaled, beta, {}, 0);
      c = scaled;
    }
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
