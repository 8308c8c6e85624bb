// Making, editing and reading sequences. Their items are shared, and never written.
#include "base/types/element_traits.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

/// Positions are read while running, so that a loop over them needs one plan only.
Operand position_input(Binding& op, size_t input) {
  if (!op.has_input(input)) return {};
  check(op.strided_input(input).size() == 1, "the position must be one number, but has the shape {}",
        op.shape(input));
  return op.input_as(input, ElementType::i64);
}

/// `last` is both the highest position allowed and the default.
size_t read_position(const Run& run, Ref ref, int64_t length, int64_t last) {
  const int64_t position = ref ? *run.data<int64_t>(ref) : last;
  check(position >= -length && position <= last, "position {} is out of range for a sequence of {}", position,
        length);
  return static_cast<size_t>(position < 0 ? position + length : position);
}

void bind_construct(Binding& op) {
  if (op.node.has("dtype")) element_type_from(op.node.integer("dtype"));
  std::vector<Operand> inputs;
  for (size_t i = 0; i < op.input_count(); ++i) inputs.push_back(op.input(i));
  op.step([inputs = std::move(inputs), y = op.dynamic_output(0)](Run& run) {
    std::vector<Value> items;
    for (const Operand& input : inputs) items.push_back(run.owned_value(input));
    run.set_value(y, Value::sequence(std::move(items)));
  });
}

void bind_at(Binding& op) {
  op.step([x = op.input(0), position = position_input(op, 1).ref, y = op.dynamic_output(0)](Run& run) {
    const Value sequence = run.value(x);
    const int64_t length = std::ssize(sequence.items());
    run.set_value(y, sequence.items()[read_position(run, position, length, length - 1)].tensor());
  });
}

void bind_insert(Binding& op) {
  op.step([x = op.input(0), item = op.input(1), position = position_input(op, 2).ref,
           y = op.dynamic_output(0)](Run& run) {
    const Value sequence = run.value(x);
    const std::span<const Value> old = sequence.items();
    const ElementType held = old.empty() ? item.type : old[0].tensor().type();
    check(held == item.type, "a tensor of {} cannot join a sequence of {}", item.type, held);
    const size_t place = read_position(run, position, std::ssize(old), std::ssize(old));
    std::vector<Value> items(old.size() + 1);
    for (size_t i = 0; i < old.size(); ++i) items[i + (i >= place)] = old[i];
    items[place] = run.owned_value(item);
    run.set_value(y, Value::sequence(std::move(items)));
  });
}

void bind_erase(Binding& op) {
  op.step([x = op.input(0), position = position_input(op, 1).ref, y = op.dynamic_output(0)](Run& run) {
    const Value sequence = run.value(x);
    const std::span<const Value> old = sequence.items();
    const size_t place = read_position(run, position, std::ssize(old), std::ssize(old) - 1);
    std::vector<Value> items(old.size() - 1);
    for (size_t i = 0; i < items.size(); ++i) items[i] = old[i + (i >= place)];
    run.set_value(y, Value::sequence(std::move(items)));
  });
}

void infer_length(Inference& op) { op.set_dims(0, {}); }

void bind_length(Binding& op) {
  op.step([x = op.input(0), y = op.output(0).ref](Run& run) {
    *run.data<int64_t>(y) = std::ssize(run.value(x).items());
  });
}

}  // namespace

extern const Operator op_SequenceEmpty = {
    .name = "SequenceEmpty",
    .versions = "11",
    .outputs = "output:S",
    .types = "S=sequences",
    .attributes = "dtype:int?",
    .bind = bind_construct,
};

extern const Operator op_SequenceConstruct = {
    .name = "SequenceConstruct",
    .versions = "11",
    .inputs = "inputs:T+",
    .outputs = "output_sequence:S",
    .types = "T=tensors S=sequences",
    .bind = bind_construct,
};

extern const Operator op_SequenceAt = {
    .name = "SequenceAt",
    .versions = "11",
    .inputs = "input_sequence:S position:I",
    .outputs = "tensor:T",
    .types = "S=sequences T=tensors I=int32|int64",
    .bind = bind_at,
};

extern const Operator op_SequenceInsert = {
    .name = "SequenceInsert",
    .versions = "11",
    .inputs = "input_sequence:S tensor:T position:I?",
    .outputs = "output_sequence:S",
    .types = "T=tensors S=sequences I=int32|int64",
    .bind = bind_insert,
};

extern const Operator op_SequenceErase = {
    .name = "SequenceErase",
    .versions = "11",
    .inputs = "input_sequence:S position:I?",
    .outputs = "output_sequence:S",
    .types = "S=sequences I=int32|int64",
    .bind = bind_erase,
};

extern const Operator op_SequenceLength = {
    .name = "SequenceLength",
    .versions = "11",
    .inputs = "input_sequence:S",
    .outputs = "length:I",
    .types = "S=sequences I=int64",
    .infer = infer_length,
    .bind = bind_length,
};

}  // namespace lissom
