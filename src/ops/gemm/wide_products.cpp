#include "ops/gemm/wide_products.h"

#include <numeric>

#include "kernels/gemm/in_place/microkernel.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

/// y = alpha * y + beta * c. Without c, its term is 0. The rows of c have consecutive elements.
template <class T>
void emit_combination(Binding& op, const Operand& y, float alpha, const Operand& c, float beta) {
  op.step([y = y.ref, rows = y.shape[0], columns = y.shape[1], alpha = static_cast<T>(alpha), c = c.ref,
           stride = c ? c.strides[0] : 0, beta = static_cast<T>(beta)](Run& run) {
    for (int64_t row = 0; row < rows; ++row) {
      T* const results = run.data<T>(y) + row * columns;
      const T* const terms = run.data<T>(c) + row * stride;
      for (int64_t i = 0; i < columns; ++i)
        results[i] = terms ? alpha * results[i] + beta * terms[i] : alpha * results[i];
    }
  });
}

Operand with_consecutive_rows(Binding& op, const Operand& x) {
  return x.shape.back() <= 1 || x.strides.back() == 1 ? x : op.arranged(x);
}

/// B as the micro-kernels for integers need it, for so many rows of A.
Operand integer_matrices(Binding& op, const Operand& b, int64_t rows) {
  const size_t last = b.rank() - 1;
  const bool is_transposed = b.strides[last - 1] == 1;
  if (b.shape[last - 1] < shortest_dot || (b.shape[last] >= 8 && (!is_transposed || rows > 8)))
    return with_consecutive_rows(op, b);
  Shape order(b.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[last - 1], order[last]);
  return is_transposed ? b : op.arranged(b, order);
}

}  // namespace

void emit_wide_matmul(Binding& op, const Operand& a, const Operand& b, const Operand& out) {
  const Operand rows = with_consecutive_rows(op, op.converted(a, out.type));
  Operand matrices = op.converted(b, out.type);
  const bool is_real = out.type == ElementType::f64;
  if (!is_real) matrices = integer_matrices(op, matrices, out.shape[out.rank() - 2]);
  GemmPart part;
  describe_stacks(part.shape, rows, matrices, out);
  part.shape.result_size = static_cast<int64_t>(size_of(out.type));
  const MicroKernels kernels = is_real                       ? MicroKernels::of<WeightFormat::f64>()
                               : part.shape.result_size == 4 ? MicroKernels::of<WeightFormat::int32>()
                                                             : MicroKernels::of<WeightFormat::int64>();
  GemmStep gemm(op, kernels, {&part, 1});
  const double operations = gemm.operations();
  op.step([gemm = std::move(gemm), a = rows.ref, b = matrices.ref,
           out = out.ref](Run& run) { gemm.run(run, {run.data(a), run.data(b), run.data(out)}); },
          operations);
}

void bind_wide_gemm(Binding& op, const Operand& a, const Operand& b, const Operand& c) {
  using enum ElementType;
  const float alpha = op.node.real("alpha"), beta = op.node.real("beta");
  const ElementType type = op.type(0);
  const bool is_exact = type != f64 && alpha == 1 && (!c || beta == 1);
  const Operand out = op.output_as(0, !is_exact ? f64 : type == u64 ? u64 : i64), rows = as_matrix(op, out);
  emit_wide_matmul(op, as_matrix(op, a), b, rows);
  if (!c && alpha == 1) return;
  const Operand terms =
      c ? with_consecutive_rows(op, as_matrix(op, op.converted(c, out.type).expanded(out.shape))) : c;
  (is_exact ? emit_combination<uint64_t> : emit_combination<double>)(op, rows, alpha, terms,
                                                                     is_exact ? 1 : beta);
}

}  // namespace lissom
