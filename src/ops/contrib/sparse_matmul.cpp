// The product of a sparse matrix and a dense one. It takes no memory but its result.
#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// Visits the stored elements of a matrix in their order, and checks their indices.
void for_each_stored(const SparseTensor& matrix,
                     FunctionRef<void(int64_t i, int64_t row, int64_t column)> visit) {
  using enum SparseTensor::Format;
  check(matrix.format() == coo || matrix.format() == csr, "the sparse matrix must be in COO or CSR format");
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1], count = matrix.values().size();
  const std::span<const int64_t> indices = matrix.indices().values<int64_t>();
  const auto visit_checked = [&](int64_t i, int64_t row, int64_t column) {
    check(row >= 0 && row < rows && column >= 0 && column < columns,
          "value {} of the sparse matrix lies at [{},{}], outside its shape {}", i, row, column,
          matrix.shape());
    visit(i, row, column);
  };
  if (matrix.format() == coo) {
    const bool flat = matrix.indices().rank() == 1;
    const int64_t width = std::max<int64_t>(columns, 1);
    for (int64_t i = 0; i < count; ++i)
      visit_checked(i, flat ? indices[i] / width : indices[2 * i],
                    flat ? indices[i] % width : indices[2 * i + 1]);
    return;
  }
  const std::span<const int64_t> starts = matrix.row_starts().values<int64_t>();
  if (starts.empty()) return;
  check(starts.front() == 0 && starts.back() == count && std::ranges::is_sorted(starts),
        "the outer indices of the sparse matrix must rise from 0 to {}, the number of its values", count);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) visit_checked(i, row, indices[i]);
  }
}

/// Adds `alpha` times one of the sparse values times a row of B to a row of the result.
using AddScaledRow = void (*)(void* sums, const void* value, float alpha, const void* terms, int64_t count);

template <class T>
void add_scaled_row(void* sums, const void* value, float alpha, const void* terms, int64_t count) {
  T factor = *static_cast<const T*>(value);
  if constexpr (std::is_same_v<T, float>) factor *= alpha;
  for (int64_t j = 0; j < count; ++j) static_cast<T*>(sums)[j] += factor * static_cast<const T*>(terms)[j];
}

/// Integers wrap. As in ONNX Runtime, only f32 is scaled by `alpha`.
AddScaledRow scaled_row_adder(ElementType type) {
  if (type == ElementType::f32) return add_scaled_row<float>;
  if (type == ElementType::f64) return add_scaled_row<double>;
  return size_of(type) == 4 ? add_scaled_row<uint32_t> : add_scaled_row<uint64_t>;
}

/// Only a step sees the shape of A, so plans do not depend on it.
void bind_sparse_matmul(Binding& op) {
  check(op.kind(0) == ValueKind::sparse, "A must be a sparse tensor, but its kind is {}",
        name_of(op.kind(0)));
  check(op.rank(1) == 2, "B must be a matrix");
  const Operand& given = op.strided_input(1);
  const Operand b = op.arranged(op.node.integer("transB") ? given.transposed(Shape{1, 0}) : given);
  op.step([a = op.input(0), b, y = op.dynamic_output(0), transposes = op.node.integer("transA") != 0,
           alpha = op.node.real("alpha"), add = scaled_row_adder(b.type)](Run& run) {
    const Value held = run.value(a);
    const SparseTensor& matrix = held.sparse();
    check(matrix.values().type() == b.type, "A holds {}, but B holds {}", matrix.values().type(), b.type);
    check(matrix.shape().size() == 2 && matrix.shape()[!transposes] == b.shape[0],
          "A has the shape {}, but must be a matrix with {} {}", matrix.shape(), b.shape[0],
          transposes ? "rows" : "columns");
    const int64_t width = b.shape[1], size = static_cast<int64_t>(size_of(b.type));
    Tensor result(b.type, {matrix.shape()[transposes], width});
    auto* sums = static_cast<std::byte*>(result.data());
    const auto* values = static_cast<const std::byte*>(matrix.values().data());
    std::fill_n(sums, result.byte_size(), std::byte{0});
    WorkMeter meter(run);
    for_each_stored(matrix, [&](int64_t i, int64_t row, int64_t column) {
      if (transposes) std::swap(row, column);
      add(sums + row * width * size, values + i * size, alpha, run.data(b) + column * width * size, width);
      meter.add(width + 1);
    });
    run.set_value(y, std::move(result));
  });
}

}  // namespace

extern const Operator op_SparseToDenseMatMul = {
    .name = "SparseToDenseMatMul",
    .domain = microsoft_domain,
    .inputs = "A:T B:T1",
    .outputs = "Y:T1",
    .types = "T=sparse T1=float|double|int32|int64|uint32|uint64",
    .attributes = "alpha:float=1 transA:int=0 transB:int=0",
    .bind = bind_sparse_matmul,
    .traits = {.grows = true},
};

}  // namespace lissom
