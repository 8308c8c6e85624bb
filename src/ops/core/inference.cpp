#include "ops/core/inference.h"

#include "base/types/convert.h"
#include "ops/core/schema.h"

namespace lissom {

Inference::Inference(const Node& applied)
    : node(applied), inputs_(applied.inputs.size()), outputs_(applied.outputs.size()) {}

Inference::~Inference() = default;

const Dims& Inference::dims(size_t input) const {
  check(has_input(input), "input {} is missing", input);
  const std::optional<Dims>& dims = inputs_[input].dims;
  if (!dims)
    fail(ErrorCode::invalid_argument, "input {} must be a tensor, but its kind is {}", input,
         name_of(kind(input)));
  return *dims;
}

std::optional<Tensor> Inference::read_tensor(size_t input) {
  dims(input);
  std::optional<Tensor> tensor = peek_tensor(input);
  if (!tensor) demand(input);
  return tensor;
}

std::optional<Shape> Inference::read_integers(size_t input) {
  const std::optional<Tensor> tensor = read_tensor(input);
  if (!tensor) return std::nullopt;
  return Shape(converted(*tensor, ElementType::i64).values<const int64_t>());
}

std::optional<std::vector<double>> Inference::read_reals(size_t input) {
  const std::optional<Tensor> tensor = read_tensor(input);
  if (!tensor) return std::nullopt;
  std::vector<double> reals(tensor->size());
  convert(reals.data(), ElementType::f64, tensor->data(), tensor->type(), tensor->size());
  return reals;
}

std::optional<int64_t> Inference::read_integer(size_t input) {
  check(may_equal(product(dims(input)), 1), "input {} must have one element, but has the shape {}", input,
        dims(input));
  const std::optional<Shape> integers = read_integers(input);
  if (!integers) return std::nullopt;
  return (*integers)[0];
}

std::optional<Dims> Inference::read_dims(size_t input) {
  if (inputs_[input].values) return inputs_[input].values;
  if (const std::optional<Shape> integers = read_integers(input)) return to_dims(*integers);
  const Dim count = product(dims(input));
  if (!count.known() || count.value() > max_tracked_values) return std::nullopt;
  return unknown_dims(count.value());
}

std::optional<Shape> Inference::read_list(std::string_view attribute, size_t input) {
  if (has_input(input)) return read_integers(input);
  return Shape(node.integers(attribute));
}

std::optional<Dims> Inference::peek_dims(size_t input) {
  const Inferred& inferred = inputs_[input];
  if (inferred.values || inferred.type != ElementType::i64 || !inferred.dims) return inferred.values;
  const Dim count = product(*inferred.dims);
  if (!count.known() || count.value() > max_tracked_values) return std::nullopt;
  const std::optional<Tensor> tensor = peek_tensor(input);
  if (!tensor) return std::nullopt;
  return to_dims(tensor->values<int64_t>());
}

void Inference::set_dims(size_t output, Dims dims) {
  if (!has_output(output)) return;
  for (const Dim dim : dims)
    check(may_be_at_most(0, dim), "the result's shape {} has a negative dimension", dims);
  check(dims.size() <= max_rank, "the result would have rank {}, and the limit is {}", dims.size(), max_rank);
  outputs_[output].kind = ValueKind::tensor;
  outputs_[output].dims = std::move(dims);
}

void Inference::set_type(size_t output, ElementType type) {
  if (!has_output(output)) return;
  const Schema& schema = *node.schema;
  const Parameter& parameter = schema.output(output);
  check(schema.constraints[parameter.constraint].tensors.contains(type),
        "the output '{}' cannot be of type {}", parameter.name, type);
  outputs_[output].kind = ValueKind::tensor;
  outputs_[output].type = type;
}

void Inference::set_values(size_t output, Dims values) {
  if (!has_output(output) || outputs_[output].type != ElementType::i64) return;
  outputs_[output].values = std::move(values);
}

bool Inference::guard(bool condition) {
  declined_ |= !condition;
  return condition;
}

void Inference::apply_rule(bool binding) {
  apply_type_constraints(node, inputs_, outputs_);
  for (size_t i = 0; i < input_count() - node.capture_count; ++i) {
    if (!has_input(i) || (inputs_[i].dims && type(i) != ElementType::undefined)) continue;
    if (!binding) return;
    const Schema& schema = *node.schema;
    const Parameter& parameter = schema.input(i);
    check(kind(i) != ValueKind::none || schema.constraints[parameter.constraint].optionals,
          "the input '{}' is an optional without a value", parameter.name);
  }
  if (node.op->infer) node.op->infer(*this);
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  check(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

SmallVector<bool, 16> axis_flags(std::span<const int64_t> axes, size_t rank) {
  SmallVector<bool, 16> flags(rank, false);
  for (const int64_t axis : axes) {
    bool& flag = flags[normalize_axis(axis, rank)];
    check(!flag, "the axes {} repeat one", axes);
    flag = true;
  }
  return flags;
}

void same_shape(Inference& op) { op.set_dims(0, op.dims(0)); }

void broadcast_shape(Inference& op) {
  Dims dims;
  for (size_t i = 0; i < op.input_count(); ++i) {
    if (op.has_input(i)) dims = broadcast(dims, op.dims(i));
  }
  op.set_dims(0, std::move(dims));
}

}  // namespace lissom
