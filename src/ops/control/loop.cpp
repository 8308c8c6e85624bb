// Loop and SequenceMap: one dynamic step that calls the body, which has plans of its own.
#include <limits>

#include "ops/control/body.h"

namespace lissom {
namespace {

constexpr size_t first_carried = 2;  // after the trip count and the condition

size_t carried_count(const Node& node) {
  return std::max(own_input_count(node), first_carried) - first_carried;
}

void infer_loop(Inference& op) {
  const size_t carried = carried_count(op.node);
  const Graph& body = checked_body(op.node, first_carried + carried, 1);
  check(body.outputs.size() > carried, "the body has {} outputs, but needs a condition and {} carried values",
        body.outputs.size(), carried);
  for (size_t i = 0; i < op.output_count(); ++i) {
    const Inferred& result = body.outputs[1 + i]->inferred;
    if (i >= carried) {
      describe_stack(op, i, result, 0, Dim::unknown());
      continue;
    }
    const size_t input = first_carried + i;
    if (result.type == ElementType::undefined || result.type != op.type(input)) continue;
    op.set_type(i, result.type);
    if (result.dims && result.dims->size() == op.rank(input)) op.set_dims(i, unknown_dims(op.rank(input)));
  }
}

/// As in ONNX Runtime, further elements are ignored.
bool condition_in(const Value& value, const char* what) {
  const Tensor& tensor = value.tensor();
  check(tensor.size() > 0 && tensor.type() == ElementType::boolean, "the {} must be one bool, but is {}{}",
        what, tensor.type(), tensor.shape());
  return *static_cast<const uint8_t*>(tensor.data()) != 0;
}

int64_t trip_count_in(const Value& value) {
  const Tensor& tensor = value.tensor();
  check(tensor.size() == 1, "the trip count must be one int64, but has the shape {}", tensor.shape());
  return tensor.values<int64_t>()[0];
}

void run_loop(Run& run, const BodyBinding& loop) {
  const auto given = [&](size_t i) { return i < loop.inputs.size() && loop.inputs[i]; };
  const int64_t limit =
      given(0) ? trip_count_in(run.value(loop.inputs[0])) : std::numeric_limits<int64_t>::max();
  bool condition = !given(1) || condition_in(run.value(loop.inputs[1]), "condition");

  BodyCalls calls(run, loop);
  int64_t trip = 0;
  const auto shape_of = [&](size_t input) {
    return Shape(calls.body.inputs[input]->inferred.dims->size(), 1);
  };
  calls.arguments[0] = Tensor::view(ElementType::i64, shape_of(0), &trip);
  calls.arguments[1] = Tensor::view(ElementType::boolean, shape_of(1), &condition);
  const size_t carried = carried_count(*loop.node);
  const std::span<Value> state = std::span(calls.arguments).subspan(first_carried, carried);
  for (size_t i = 0; i < carried; ++i) state[i] = run.owned_value(loop.inputs[first_carried + i]);
  std::vector<Stack> stacks;
  for (size_t i = carried; i < loop.outputs.size(); ++i) stacks.emplace_back(calls.body, 1 + i);

  // The body's condition counts even if the node has none: that is how exporters write `for ... break`.
  for (; trip < limit && condition; ++trip) {
    calls.call();
    condition = condition_in(calls.results[0], "body's condition");
    for (size_t i = 0; i < carried; ++i) state[i] = std::move(calls.results[1 + i]);
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(run, calls.results[1 + carried + i]);
  }
  for (size_t i = 0; i < carried; ++i) calls.finish(i, std::move(state[i]));
  for (size_t i = 0; i < stacks.size(); ++i) {
    if (loop.node->outputs[carried + i]) calls.finish(carried + i, stacks[i].finish(0));
  }
}

void bind_loop(Binding& op) {
  op.step([loop = BodyBinding(op)](Run& run) { run_loop(run, loop); });
}

void run_sequence_map(Run& run, const BodyBinding& map) {
  BodyCalls calls(run, map);
  std::vector<Value> inputs;
  for (const Operand& input : map.inputs) inputs.push_back(run.value(input));
  const size_t length = inputs[0].items().size();
  for (const Value& input : inputs) {
    if (input.kind() != ValueKind::sequence) continue;
    check(input.items().size() == length, "the sequences have the lengths {} and {}", length,
          input.items().size());
  }
  std::vector<std::vector<Value>> outputs(map.outputs.size());
  for (size_t item = 0; item < length; ++item) {
    for (size_t i = 0; i < inputs.size(); ++i)
      calls.arguments[i] = inputs[i].kind() == ValueKind::sequence ? inputs[i].items()[item] : inputs[i];
    calls.call();
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(calls.results[i].tensor());
  }
  for (size_t i = 0; i < outputs.size(); ++i) calls.finish(i, Value::sequence(std::move(outputs[i])));
}

void bind_sequence_map(Binding& op) {
  checked_body(op.node, own_input_count(op.node), 0);
  op.step([map = BodyBinding(op)](Run& run) { run_sequence_map(run, map); });
}

}  // namespace

extern const Operator op_Loop = {
    .name = "Loop",
    .versions = "1 11 13 16 19 21 23 24 25",
    .inputs = "M:I? cond:B? v_initial:V*",
    .outputs = "v_final_and_scan_outputs:V+",
    .types = "I=int64 B=bool V~any",
    .attributes = "body:graph",
    .infer = infer_loop,
    .bind = bind_loop,
};

extern const Operator op_SequenceMap = {
    .name = "SequenceMap",
    .versions = "17",
    .inputs = "input_sequence:S additional_inputs:V*",
    .outputs = "out_sequence:S+",
    .types = "S~sequences V~sequences|tensors",
    .attributes = "body:graph",
    .bind = bind_sequence_map,
};

}  // namespace lissom
