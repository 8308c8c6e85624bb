#include "ops/core/binding.h"

#include <algorithm>
#include <utility>

#include "base/types/convert.h"
#include "ops/core/registry.h"
#include "ops/core/routine/builder.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

/// Stands for the edges of a node that exists only during binding.
Edge* anonymous_edge() {
  static auto* edge = new Edge;
  return edge;
}

}  // namespace

Binding::Binding(RoutineBuilder& builder, const Node& bound, std::span<const Operand> operands)
    : Inference(bound), builder_(builder), operands_(operands), results_(bound.outputs.size()) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].kind = operands[i].kind;
    inputs_[i].type = operands[i].type;
    if (operands[i].kind == ValueKind::tensor) inputs_[i].dims = to_dims(operands[i].shape);
  }
}

Binding::~Binding() = default;

void Binding::bind() {
  apply_rule(true);
  if (!demanded_.empty() || declined() || settle_without_steps()) return;
  node.op->bind(*this);
  if (!demanded_.empty() || declined() || spliced_) return;
  for (const Conversion& conversion : conversions_) {
    results_[conversion.output] = converted(conversion.computed, output_type(conversion.output));
  }
  for (size_t i = 0; i < output_count(); ++i) {
    if (has_output(i) && !results_[i]) fail(ErrorCode::not_implemented, "output {} is not supported", i);
  }
}

/// Succeeds if the rule has given every output's elements, or shown that it has none.
bool Binding::settle_without_steps() {
  for (size_t i = 0; i < output_count(); ++i) {
    const Inferred& inferred = outputs_[i];
    if (!has_output(i)) continue;
    if (!inferred.dims || !std::ranges::all_of(*inferred.dims, &Dim::known)) return false;
    if (!inferred.values && std::ranges::count(*inferred.dims, Dim(0)) == 0) return false;
  }
  for (size_t i = 0; i < output_count(); ++i) {
    if (!has_output(i)) continue;
    Tensor tensor(output_type(i), output_shape(i));
    if (const std::optional<Dims>& values = outputs_[i].values) {
      check(std::ssize(*values) == tensor.size(), "the rule gave {} values for the shape {}", values->size(),
            tensor.shape());
      std::ranges::transform(*values, tensor.values<int64_t>().begin(), &Dim::value);
    }
    results_[i] = constant(std::move(tensor));
  }
  return true;
}

void Binding::demand(size_t input) { demanded_.push_back(static_cast<uint32_t>(input)); }

std::optional<Tensor> Binding::peek_tensor(size_t input) {
  return elements_of(strided_input(input), builder_.routine_.buffers);
}

Shape Binding::output_shape(size_t output) const {
  const std::optional<Dims>& dims = outputs_[output].dims;
  std::optional<Shape> shape = dims ? to_numbers(*dims) : std::nullopt;
  if (!shape) fail(ErrorCode::fail, "the rule left the shape of output {} open", output);
  return std::move(*shape);
}

const Operand& Binding::strided_input(size_t i) const {
  static const auto* omitted = new Operand;
  return has_input(i) ? operands_[i] : *omitted;
}

Operand Binding::input(size_t i) { return arranged(strided_input(i)); }

Operand Binding::input_as(size_t i, ElementType type) { return converted(input(i), type); }

Operand Binding::output(size_t i, std::span<const int64_t> order) {
  if (!has_output(i)) return {};
  return results_[i] = temporary(output_type(i), output_shape(i), order);
}

Operand Binding::output_as(size_t i, ElementType type, std::span<const int64_t> order) {
  if (!has_output(i) || type == output_type(i)) return output(i, order);
  conversions_.push_back({.output = i, .computed = temporary(type, output_shape(i), order)});
  return conversions_.back().computed;
}

Operand Binding::aliased_output() {
  const Alias& alias = node.outputs[0]->alias;
  Shape shape = output_shape(0);
  const Shape order = channels_last_order(shape.size());
  // A node of constants is evaluated at once, and its buffers with it.
  if (!alias.target ||
      std::ranges::all_of(operands_, [&](const Operand& x) { return builder_.is_constant(x); }))
    return output(0, order);
  const int64_t count = std::exchange(shape[alias.axis], (*alias.target->inferred.dims)[alias.axis].value());
  Operand& target = builder_.alias_target_;
  if (!target || target.shape != shape) target = temporary(output_type(0), shape, order);
  return results_[0] = target.sliced(alias.axis, alias.offset, count);
}

void Binding::set_output(size_t i, Operand operand) {
  if (has_output(i)) results_[i] = std::move(operand);
}

Ref Binding::dynamic_output(size_t i) {
  const Ref ref = builder_.add_buffer({.storage = Storage::dynamic});
  if (has_output(i)) {
    results_[i].pending = true;
    results_[i].ref = ref;
  }
  return ref;
}

void Binding::allow_in_place(const Operand& output, const Operand& input) {
  const auto lies_like_output = [&](const Operand& operand) {
    return operand.ref.offset == 0 && size_of(operand.type) == size_of(output.type) &&
           operand.shape == output.shape && operand.dense(output.axis_order());
  };
  if (!lies_like_output(input) || !lies_like_output(output)) return;
  for (const Operand& other : operands_) {
    if (other.ref.buffer == input.ref.buffer && !lies_like_output(other)) return;
  }
  builder_.routine_.buffers[output.ref.buffer].may_replace = input.ref.buffer;
}

void Binding::splice(const Graph& graph) { spliced_ = &graph; }

Operand Binding::temporary(ElementType type, Shape shape, std::span<const int64_t> order) {
  return builder_.add_temporary(type, std::move(shape), order);
}

Ref Binding::scratch(int64_t bytes) { return temporary(ElementType::u8, {bytes}).ref; }

Operand Binding::constant(Tensor tensor) { return builder_.add_constant(std::move(tensor)); }

Operand Binding::scalar(double value, ElementType type) {
  return constant(lissom::converted(Tensor::scalar(value), type));
}

void Binding::copy(const Operand& target, const Operand& source) { builder_.copy(target, source); }

Operand Binding::arranged(const Operand& operand, std::span<const int64_t> order) {
  if (operand.kind != ValueKind::tensor) return operand;
  if (operand.dense(order)) {
    Operand same = operand;
    same.strides = dense_strides(operand.shape, order);
    return same;
  }
  const size_t first_step = builder_.body_.steps.size();
  Operand dense = temporary(operand.type, operand.shape, order);
  copy(dense, operand);
  builder_.evaluate(first_step, dense.ref.buffer, {&operand, 1}, {});
  return dense;
}

Operand Binding::reshaped(const Operand& operand, const Shape& shape) {
  if (std::optional<Operand> view = operand.reshaped(shape)) return std::move(*view);
  return {operand.type, shape, arranged(operand).ref};
}

Operand Binding::converted(const Operand& operand, ElementType type) {
  if (!operand || operand.type == type) return operand;
  const Shape order = operand.axis_order();
  const Operand source = arranged(operand, order);
  const size_t first_step = builder_.body_.steps.size();
  Operand target = temporary(type, operand.shape, order);
  const int64_t count = operand.size();
  step([to = target.ref, type, from = source.ref, from_type = source.type, count,
        threads = threads_for(0.3 * static_cast<double>(count))](Run& run) {
    run.parallel_ranges(threads, count, 1024, [&](int64_t begin, int64_t end, int) {
      convert(run.data(to) + begin * size_of(type), type, run.data(from) + begin * size_of(from_type),
              from_type, end - begin);
    });
  });
  builder_.evaluate(first_step, target.ref.buffer, {&source, 1}, {});
  return target;
}

Operand Binding::call(std::string_view type, std::initializer_list<Operand> arguments,
                      Attributes attributes) {
  return std::move(call(type, {arguments.begin(), arguments.size()}, std::move(attributes), 1)[0]);
}

std::vector<Operand> Binding::call(std::string_view type, std::span<const Operand> arguments,
                                   Attributes attributes, size_t result_count) {
  check_declared_call(node, type);
  Edges inputs;
  for (const Operand& argument : arguments) inputs.push_back(argument ? anonymous_edge() : nullptr);
  const Node& part = builder_.body_.called_nodes.emplace_front(
      make_node(type, std::move(inputs), Edges(result_count, anonymous_edge()), std::move(attributes)));
  return call(part, arguments.first(part.inputs.size()));
}

std::vector<Operand> Binding::call(const Node& part, std::span<const Operand> arguments) {
  return builder_.bind_whole(part, arguments);
}

int Binding::threads_for(double nanoseconds) const { return builder_.threads_for(nanoseconds); }

void Binding::step(Closure<void(Run&)> body, double flops) {
  builder_.body_.steps.push_back({.body = std::move(body), .flops = flops});
}

}  // namespace lissom
