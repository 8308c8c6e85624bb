// Trilu and EyeLike: matrices that are zero on one side, or on both sides, of a diagonal.
#include <algorithm>
#include <cstring>

#include "base/types/element_traits.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

void infer_trilu(Inference& op) {
  check(op.rank(0) >= 2, "the input must have at least rank 2, not {}", op.rank(0));
  if (op.has_input(1)) check(may_equal(product(op.dims(1)), 1), "k has the shape {}", op.dims(1));
  same_shape(op);
}

void bind_trilu(Binding& op) {
  const Operand input = op.input(0);
  const int64_t rows = input.shape[input.rank() - 2], columns = input.shape.back();
  op.step([x = input.ref, k = op.input(1).ref, y = op.output(0).ref, rows, columns,
           size = size_of(input.type), all_rows = input.size() / columns,
           upper = op.node.integer("upper") != 0,
           threads = op.threads_for(0.2 * static_cast<double>(input.size()))](Run& run) {
    const int64_t diagonal = k ? std::clamp(*run.data<int64_t>(k), -rows, columns) : 0;
    const size_t row_bytes = columns * size;
    run.parallel_ranges(threads, all_rows, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const size_t left = std::clamp<int64_t>(row % rows + diagonal + !upper, 0, columns) * size;
        const size_t kept = row * row_bytes + (upper ? left : 0);
        std::memcpy(run.data(y) + kept, run.data(x) + kept, upper ? row_bytes - left : left);
        // Zero bytes also make an empty string_view.
        std::memset(run.data(y) + row * row_bytes + (upper ? 0 : left), 0, upper ? left : row_bytes - left);
      }
    });
  });
}

void infer_eye_like(Inference& op) {
  check(op.rank(0) == 2, "the input must have rank 2, not {}", op.rank(0));
  op.set_type(0, op.node.has("dtype") ? element_type_from(op.node.integer("dtype")) : op.type(0));
  same_shape(op);
}

void bind_eye_like(Binding& op) {
  const Operand output = op.output(0);
  const int64_t rows = output.shape[0], columns = output.shape[1];
  op.copy(output, zero_of(op, output.type).expanded(output.shape));
  const int64_t k = std::clamp(op.node.integer("k"), -rows, columns);
  const int64_t row = std::max<int64_t>(-k, 0), column = std::max<int64_t>(k, 0);
  const int64_t count = std::min(rows - row, columns - column);
  const Operand diagonal =
      output.reshaped({rows * columns})->sliced(0, row * columns + column, count, columns + 1);
  op.copy(diagonal, op.scalar(1, output.type).expanded({count}));
}

}  // namespace

extern const Operator op_Trilu = {
    .name = "Trilu",
    .versions = "14",
    .inputs = "input:T k:int64?",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes = "upper:int=1",
    .infer = infer_trilu,
    .bind = bind_trilu,
};

extern const Operator op_EyeLike = {
    .name = "EyeLike",
    .versions = "9 22",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=numbers|bool T2=numbers|bool",
    .attributes = "dtype:int? k:int=0",
    .infer = infer_eye_like,
    .bind = bind_eye_like,
    .traits = {.grows = true},
};

}  // namespace lissom
