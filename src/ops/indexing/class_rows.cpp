// ClassRows: a one-hot encoding times a matrix, which only picks the matrix's rows.

#include <algorithm>

#include "base/types/convert.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

void infer_class_rows(Inference& op) {
  Dims dims = op.dims(0);
  if (!op.guard(!dims.empty() && may_equal(dims.back(), 1))) return;
  dims.back() = op.dims(1)[1];
  op.set_dims(0, std::move(dims));
}

void bind_class_rows(Binding& op) {
  const Operand classes = op.input_as(0, ElementType::i64);
  op.step([classes = classes.ref, count = classes.size(), matrix = op.input(1).ref, rows = op.shape(1)[0],
           columns = op.shape(1)[1], type = op.type(1), out = op.output(0).ref](Run& run) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = run.data<int64_t>(classes)[i];
      float* const target = run.data<float>(out) + i * columns;
      if (row < 0 || row >= rows) {
        std::fill_n(target, columns, 0.0F);
      } else {
        convert(target, ElementType::f32, run.data(matrix) + row * columns * size_of(type), type, columns);
      }
    }
  });
}

}  // namespace

/// The classes have a last axis of size 1. One that the matrix has no row for gives zeros.
extern const Operator op_ClassRows = {
    .name = "ClassRows",
    .domain = internal_domain,
    .inputs = "classes:int32|int64 matrix:float|float16|bfloat16",
    .outputs = "Y:float",
    .infer = infer_class_rows,
    .bind = bind_class_rows,
};

}  // namespace lissom
