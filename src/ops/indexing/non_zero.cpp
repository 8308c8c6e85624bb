// NonZero is a dynamic step: only running it tells the size of its result.
#include "ops/core/binding.h"

namespace lissom {
namespace {

/// A scalar counts as a list of one, as in numpy.
void infer_non_zero(Inference& op) { op.set_dims(0, {max(std::ssize(op.dims(0)), Dim(1)), Dim::unknown()}); }

/// The positions of the elements for which `is_set` holds, one row for each axis.
Tensor positions(const Shape& shape, FunctionRef<bool(int64_t)> is_set) {
  std::vector<int64_t> found;
  for (int64_t i = 0, size = element_count(shape); i < size; ++i) {
    if (is_set(i)) found.push_back(i);
  }
  Tensor result(ElementType::i64, {std::ssize(shape), std::ssize(found)});
  const std::span<int64_t> rows = result.values<int64_t>();
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (size_t i = 0; i < found.size(); ++i) {
      rows[axis * found.size() + i] = found[i] % shape[axis];
      found[i] /= shape[axis];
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
    run.set_value(y, positions(shape, [&](int64_t i) {
                    if (strings) return !run.data<std::string_view>(x)[i].empty();
                    const auto* flags = run.data<uint8_t>(x);
                    return complex ? flags[2 * i] || flags[2 * i + 1] : flags[i] != 0;
                  }));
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
