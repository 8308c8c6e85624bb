// NonZero is a dynamic step: only running it tells the size of its result.
#include "ops/indexing/lookup.h"

namespace lissom {
namespace {

/// A scalar counts as a list of one, as in numpy.
void infer_non_zero(Inference& op) { op.set_dims(0, {max(std::ssize(op.dims(0)), Dim(1)), Dim::unknown()}); }

/// The indices of the elements with these row-major positions, one row for each axis.
Tensor indices_of(const Shape& shape, std::vector<int64_t> found) {
  Tensor result(ElementType::i64, {std::ssize(shape), std::ssize(found)});
  const int64_t count = std::ssize(found);
  int64_t* const rest = found.data();
  for (size_t axis = shape.size(); axis-- > 0;) {
    int64_t* const row = result.values<int64_t>().data() + static_cast<int64_t>(axis) * count;
    // The positions ascend, so only the first in each line needs a division.
    for (int64_t i = 0, size = shape[axis], line = 0; i < count; ++i) {
      if (rest[i] - line * size >= size) line = rest[i] / size;
      row[i] = rest[i] - line * size;
      rest[i] = line;
    }
  }
  return result;
}

void bind_non_zero(Binding& op) {
  Operand input = op.input(0);
  const bool complex = input.type == ElementType::complex64 || input.type == ElementType::complex128;
  if (complex) {
    input.type = input.type == ElementType::complex64 ? ElementType::f32 : ElementType::f64;
    input = Operand(input.type, {input.size(), 2}, input.ref);
  }
  const bool strings = input.type == ElementType::string;
  if (!strings) input = op.converted(input, ElementType::boolean);

  op.step([x = input.ref, y = op.dynamic_output(0), shape = op.rank(0) ? op.shape(0) : Shape{1}, strings,
           complex](Run& run) {
    const int64_t count = element_count(shape);
    const auto* flags = run.data<uint8_t>(x);
    std::vector<uint8_t> made(strings || complex ? static_cast<size_t>(count) : 0);
    for (size_t i = 0; i < made.size(); ++i)
      made[i] = strings ? !run.data<std::string_view>(x)[i].empty() : flags[2 * i] || flags[2 * i + 1];
    run.set_value(y, indices_of(shape, set_positions(made.empty() ? flags : made.data(), count)));
  });
}

}  // namespace

extern const Operator op_NonZero = {
    .name = "NonZero",
    .versions = "9 13",
    .inputs = "X:T",
    .outputs = "Y:int64",
    .types = "T=tensors",
    .infer = infer_non_zero,
    .bind = bind_non_zero,
};

}  // namespace lissom
