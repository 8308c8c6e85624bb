// Between one tensor and a sequence of its parts.
#include "base/arithmetic.h"
#include "kernels/strided_copy.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

/// The text of strings must be copied too, as it may not outlive the run.
Tensor owning(const Tensor& tensor) { return tensor.type() == ElementType::string ? tensor.clone() : tensor; }

/// `split` is null for parts of one position each.
Shape part_sizes(const int64_t* split, const Shape& split_shape, int64_t length) {
  if (split_shape.empty()) {
    const int64_t each = split ? *split : 1;
    check(each > 0, "the size of the parts must be positive, not {}", each);
    Shape sizes(static_cast<size_t>(length / each), each);
    if (length % each) sizes.push_back(length % each);
    return sizes;
  }
  Shape sizes(std::span(split, static_cast<size_t>(split_shape[0])));
  int64_t total = 0;
  for (const int64_t size : sizes) {
    check(size >= 0, "a part cannot have the size {}", size);
    total = checked_add(total, size);
  }
  check(total == length, "the sizes {} do not add up to {}", sizes, length);
  return sizes;
}

void infer_split(Inference& op) {
  normalize_axis(op.node.integer("axis"), op.rank(0));
  if (op.has_input(1))
    check(op.rank(1) <= 1, "split must be a number or a list, not of shape {}", op.dims(1));
}

void bind_split(Binding& op) {
  const size_t axis = normalize_axis(op.node.integer("axis"), op.rank(0));
  const bool drops_axis = !op.has_input(1) && !op.node.integer("keepdims");
  op.step([x = op.strided_input(0), split = op.input_as(1, ElementType::i64), axis, drops_axis,
           y = op.dynamic_output(0)](Run& run) {
    std::vector<Value> items;
    int64_t start = 0;
    for (const int64_t size : part_sizes(run.data<int64_t>(split), split.shape, x.shape[axis])) {
      const Operand part = drops_axis ? x.selected(axis, start) : x.sliced(axis, start, size);
      Tensor item(x.type, part.shape);
      if (item.size()) {
        StridedCopy(size_of(x.type), part.shape, dense_strides(part.shape), part.strides)
            .run(item.data(), run.data(part));
      }
      items.emplace_back(owning(item));
      start += size;
    }
    run.set_value(y, Value::sequence(std::move(items)));
  });
}

Tensor joined(std::span<const Value> items, int64_t given_axis, bool new_axis) {
  check(!items.empty(), "the sequence is empty");
  const Tensor& first = items[0].tensor();
  const size_t axis = normalize_axis(given_axis, first.rank() + new_axis);
  const auto shape_of = [&](const Value& item) {
    Shape shape = item.shape();
    check(item.tensor().type() == first.type() && shape.size() == first.rank(), "{}{} cannot join {}{}",
          item.tensor().type(), shape, first.type(), first.shape());
    if (new_axis) shape.insert(axis, 1);
    return shape;
  };
  Shape shape = shape_of(first);
  shape[axis] = 0;
  for (const Value& item : items) {
    Shape part = shape_of(item);
    shape[axis] = part[axis] = checked_add(shape[axis], part[axis]);
    check(part == shape, "the shapes {} and {} differ off the joined axis", first.shape(), item.shape());
  }
  Tensor result(first.type(), shape);
  const Shape strides = dense_strides(shape);
  auto* next = static_cast<std::byte*>(result.data());
  for (const Value& item : items) {
    if (item.tensor().size() == 0) continue;
    const Shape part = shape_of(item);
    StridedCopy(size_of(first.type()), part, strides, dense_strides(part)).run(next, item.tensor().data());
    next += part[axis] * strides[axis] * size_of(first.type());
  }
  return owning(result);
}

void bind_concat(Binding& op) {
  op.step([x = op.input(0), axis = op.node.integer("axis"), new_axis = op.node.integer("new_axis") != 0,
           y = op.dynamic_output(0)](Run& run) {
    run.set_value(y, joined(run.value(x).items(), axis, new_axis));
  });
}

}  // namespace

extern const Operator op_SplitToSequence = {
    .name = "SplitToSequence",
    .versions = "11 24",
    .inputs = "input:T split:I?",
    .outputs = "output_sequence:S",
    .types = "T=tensors I=int32|int64 S=sequences",
    .attributes = "axis:int=0 keepdims:int=1",
    .infer = infer_split,
    .bind = bind_split,
};

extern const Operator op_ConcatFromSequence = {
    .name = "ConcatFromSequence",
    .versions = "11",
    .inputs = "input_sequence:S",
    .outputs = "concat_result:T",
    .types = "S=sequences T=tensors",
    .attributes = "axis:int new_axis:int=0",
    .bind = bind_concat,
};

}  // namespace lissom
