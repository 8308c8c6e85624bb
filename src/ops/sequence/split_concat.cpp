// Between one tensor and a sequence of its parts.
#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/copy/strided_copy.h"
#include "ops/core/binding.h"
#include "ops/shape/concat.h"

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
  Shape sizes(std::span(split, static_cast<size_t>(element_count(split_shape))));
  int64_t total = 0;
  for (const int64_t size : sizes) {
    check(size >= 0, "a part cannot have the size {}", size);
    total = checked_add(total, size);
  }
  check(total == length, "the sizes {} do not add up to {}", sizes, length);
  return sizes;
}

void infer_split(Inference& op) { normalize_axis(op.node.integer("axis"), op.rank(0)); }

void bind_split(Binding& op) {
  const size_t axis = normalize_axis(op.node.integer("axis"), op.rank(0));
  // ONNX's text has keepdims ignored beside any split, but PyTorch exports unbind with a split of 1.
  const bool may_drop_axis = !op.node.integer("keepdims") && (!op.has_input(1) || op.rank(1) == 0);
  op.step([x = op.strided_input(0), split = op.input_as(1, ElementType::i64), axis, may_drop_axis,
           y = op.dynamic_output(0)](Run& run) {
    std::vector<Value> items;
    int64_t start = 0;
    const Shape sizes = part_sizes(run.data<int64_t>(split), split.shape, x.shape[axis]);
    const bool drops_axis = may_drop_axis && (std::ssize(sizes) == x.shape[axis] || x.size() == 0);
    for (const int64_t size : sizes) {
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
  // ONNX Runtime stacks items that are all empty as if each had the first one's shape.
  const bool alike =
      new_axis && std::ranges::all_of(items, [](const Value& x) { return x.tensor().size() == 0; });
  std::vector<Dims> pieces;
  for (const Value& item : items) {
    check(item.tensor().type() == first.type(), "{} cannot join {}", item.tensor().type(), first.type());
    Dims& piece = pieces.emplace_back(to_dims(alike ? first.shape() : item.shape()));
    if (new_axis) piece.insert(normalize_axis(given_axis, piece.size() + 1), 1);
  }
  const Shape shape = to_numbers(joined_dims(pieces, given_axis).value()).value();
  const size_t axis = normalize_axis(given_axis, shape.size());
  Tensor result(first.type(), shape);
  const Shape strides = dense_strides(shape);
  auto* next = static_cast<std::byte*>(result.data());
  for (size_t i = 0; i < items.size(); ++i) {
    const Tensor& item = items[i].tensor();
    if (item.size() == 0) continue;
    const Shape part = to_numbers(pieces[i]).value();
    StridedCopy(size_of(first.type()), part, strides, dense_strides(part)).run(next, item.data());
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
