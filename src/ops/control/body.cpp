#include "ops/control/body.h"

#include <algorithm>

#include "base/features.h"
#include "kernels/copy/strided_copy.h"
#include "ops/search/model.h"

namespace lissom {
namespace {

/// A carried value may change its shape, and an optional one its kind, so only a tensor's type is certain.
void describe_loop_inputs(const Node& node, Graph& body) {
  for (size_t i = 0; i < body.declared_inputs.size(); ++i) {
    const ValueType& declared = body.declared_inputs[i].type;
    Inferred& inferred = body.inputs[i]->inferred;
    if (i < 2) {
      // Some exporters declare the counter and the condition as lists of one element.
      const bool list = declared.shape && !declared.shape->empty();
      inferred = {ValueKind::tensor, i == 0 ? ElementType::i64 : ElementType::boolean, Dims(list ? 1 : 0, 1)};
    } else if (i < own_input_count(node) && node.inputs[i]) {
      const Inferred& initial = node.inputs[i]->inferred;
      if ((declared.kind == ValueKind::none ? initial.kind : declared.kind) == ValueKind::tensor)
        inferred = {ValueKind::tensor, initial.type};
    }
  }
}

void describe_scan_inputs(const Node& node, Graph& body) {
  const bool batched = node.opset < 9;
  const int64_t count = std::ssize(body.declared_inputs);
  const int64_t scanned = node.integer("num_scan_inputs");
  if (count + batched != static_cast<int64_t>(own_input_count(node)) || scanned < 1 || scanned > count)
    return;
  const std::span<const int64_t> axes = node.integers("scan_input_axes");
  for (int64_t i = 0; i < count; ++i) {
    const Inferred& outer = node.inputs[i + batched]->inferred;
    Inferred& inferred = body.inputs[i]->inferred = {ValueKind::tensor, outer.type};
    if (!outer.dims) continue;
    Dims dims = *outer.dims;
    const int64_t position = i - (count - scanned);
    if (batched) {
      // As in ONNX, an input that is declared as a scalar gives scalars.
      dims = dims.from(std::min<size_t>(dims.size(), position < 0 ? 1 : 2));
    } else if (position >= 0) {
      const int64_t axis = position < std::ssize(axes) ? axes[position] : 0;
      if (axis < -std::ssize(dims) || axis >= std::ssize(dims)) continue;
      dims.erase(normalize_axis(axis, dims.size()));
    }
    inferred.dims = std::move(dims);
  }
}

}  // namespace

void describe_body_inputs(const Node& node, Graph& body) {
  if (node.domain == microsoft_domain) linked<describe_search_inputs>()(body);
  if (!node.domain.empty()) return;
  if (node.type == "Loop") describe_loop_inputs(node, body);
  if (node.type == "Scan") describe_scan_inputs(node, body);
}

const Graph& checked_body(const Node& node, size_t inputs, size_t own_outputs) {
  const Graph& body = node.graph("body");
  check(body.declared_inputs.size() == inputs, "the body has {} inputs, but is given {}",
        body.declared_inputs.size(), inputs);
  check(body.outputs.size() >= own_outputs + node.outputs.size(), "the body has {} outputs, but needs {}",
        body.outputs.size(), own_outputs + node.outputs.size());
  return body;
}

void describe_stack(Inference& op, size_t output, const Inferred& item, int64_t axis, Dim length) {
  if (item.type == ElementType::undefined) return;
  op.set_type(output, item.type);
  if (!item.dims) return;
  Dims dims = *item.dims;
  for (Dim& dim : dims) {
    if (!dim.known()) dim = Dim::unknown();  // the body's symbols mean nothing if it never runs
  }
  dims.insert(normalize_axis(axis, dims.size() + 1), length);
  op.set_dims(output, std::move(dims));
}

BodyBinding::BodyBinding(Binding& op) : node(&op.node) {
  for (size_t i = 0; i < op.input_count(); ++i)
    (i < own_input_count(op.node) ? inputs : captures).push_back(op.input(i));
  for (size_t i = 0; i < op.output_count(); ++i) outputs.push_back(op.dynamic_output(i));
}

BodyCalls::BodyCalls(Run& run, const BodyBinding& binding)
    : body(binding.node->graph("body")),
      arguments(body.inputs.size()),
      results(body.outputs.size()),
      run_(run),
      binding_(binding) {
  for (size_t i = 0; i < binding.captures.size(); ++i)
    arguments[body.declared_inputs.size() + i] = run.value(binding.captures[i]);
}

BodyCalls::~BodyCalls() = default;

void BodyCalls::call() {
  for (size_t i = 0; i < body.declared_inputs.size(); ++i) {
    const Inferred& inferred = body.inputs[i]->inferred;
    if (inferred.kind != ValueKind::tensor) continue;
    const ElementType type = arguments[i].any_tensor().type();
    check(inferred.type == ElementType::undefined || inferred.type == type,
          "the body's input '{}' changes its type from {} to {}", body.declared_inputs[i].name, inferred.type,
          type);
  }
  for (Value& result : results) result = {};
  run_.call(body, arguments, results);
}

void BodyCalls::finish(size_t output, Value value) const {
  if (output < binding_.outputs.size()) run_.set_value(binding_.outputs[output], std::move(value));
}

void Stack::push(Run& run, const Value& item) {
  const Tensor& tensor = item.tensor();
  if (type_ == ElementType::undefined) {
    type_ = tensor.type();
    shape_ = tensor.shape();
    item_bytes_ = tensor.byte_size();
  }
  check(tensor.type() == type_ && tensor.byte_size() == item_bytes_,
        "the scan output '{}' changes from {}{} to {}{}", body_->declared_outputs[output_].name, type_,
        shape_, tensor.type(), tensor.shape());
  ++count_;
  fill_to_count();
  if (item_bytes_ == 0) return;
  std::byte* last = bytes_.data() + bytes_.size() - item_bytes_;
  if (type_ != ElementType::string) return static_cast<void>(std::memcpy(last, tensor.data(), item_bytes_));
  for (const std::string_view text : tensor.values<std::string_view>()) {
    const std::string_view kept = run.keep_text(text);
    last = static_cast<std::byte*>(std::memcpy(last, &kept, sizeof kept)) + sizeof kept;
  }
}

void Stack::fill_to_count() {
  bytes_.resize(static_cast<size_t>(element_count(Shape{count_, static_cast<int64_t>(item_bytes_)})));
}

void Stack::reverse_last(int64_t count) {
  if (count < 2) return;
  std::byte* low = bytes_.data() + bytes_.size() - count * item_bytes_;
  for (std::byte* high = low + (count - 1) * item_bytes_; low < high; low += item_bytes_, high -= item_bytes_)
    std::swap_ranges(low, low + item_bytes_, high);
}

void Stack::take_declared_shape() {
  const auto& declared = body_->declared_outputs[output_].type.shape;
  if (!declared || body_->outputs[output_]->inferred.dims || type_ == ElementType::undefined) return;
  Shape shape;
  double count = 1;
  for (const Dimension& dimension : *declared) {
    if (dimension.size <= 0) return;
    shape.push_back(dimension.size);
    count *= static_cast<double>(dimension.size);
  }
  if (count == static_cast<double>(element_count(shape_))) shape_ = shape;
}

void Stack::assume_item() {
  const Inferred& inferred = body_->outputs[output_]->inferred;
  const ValueInfo& declared = body_->declared_outputs[output_];
  type_ = inferred.type == ElementType::undefined ? declared.type.element : inferred.type;
  check(type_ != ElementType::undefined, "the body never ran, and declares no type for its output '{}'",
        declared.name);
  if (declared.type.shape) {
    for (const Dimension& dimension : *declared.type.shape)
      shape_.push_back(std::max<int64_t>(dimension.size, 0));
  }
  if (inferred.dims) {
    if (shape_.size() != inferred.dims->size()) shape_ = Shape(inferred.dims->size(), 0);
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if ((*inferred.dims)[axis].known()) shape_[axis] = (*inferred.dims)[axis].value();
    }
  }
  item_bytes_ = byte_count(type_, shape_);
}

Tensor Stack::finish(int64_t axis) {
  if (type_ == ElementType::undefined) assume_item();
  fill_to_count();
  const size_t position = normalize_axis(axis, shape_.size() + 1);
  Shape shape = shape_;
  Shape strides = dense_strides(shape_);
  shape.insert(position, count_);
  strides.insert(position, element_count(shape_));
  Tensor result(type_, shape);
  if (result.size())
    StridedCopy(size_of(type_), shape, dense_strides(shape), strides).run(result.data(), bytes_.data());
  return type_ == ElementType::string ? result.clone() : result;
}

}  // namespace lissom
