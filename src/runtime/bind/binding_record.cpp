#include "runtime/bind/binding_record.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lissom {

void BindingRecord::add(const Node* node, std::span<const uint32_t> argument_operands, const StepList& list,
                        size_t first_step, size_t first_buffer, const Bound& bound) {
  const size_t first_number = numbers.size();
  Call& call = calls.emplace_back(Call{.node = node,
                                       .first_argument = static_cast<uint32_t>(arguments.size()),
                                       .argument_count = static_cast<uint32_t>(argument_operands.size()),
                                       .first_result = static_cast<uint32_t>(operands.size()),
                                       .first_step = static_cast<uint32_t>(first_step),
                                       .first_number = static_cast<uint32_t>(first_number)});
  numbers.push_back(0);
  for (const uint32_t operand : argument_operands) {
    const uint32_t buffer = operands[operand].ref.buffer;
    const std::span<const uint32_t> known = std::span(numbers).subspan(first_number);
    const auto local = static_cast<uint32_t>(std::ranges::find(known, buffer) - known.begin());
    if (local == known.size()) numbers.push_back(buffer);
    arguments.push_back({operand, local});
  }
  const size_t first_own = numbers.size() - first_number;
  for (size_t i = first_buffer; i < list.buffers.size(); ++i) numbers.push_back(static_cast<uint32_t>(i));
  call.structure = structure_of(list, first_step, std::span(numbers).subspan(first_number), first_own, bound);
}

Bound bind_call(StepList& list, const Node* node, std::span<const Operand> arguments) {
  if (node) return list.bind(*node, arguments);
  const Operand copy = list.add_temporary(arguments[0].type, arguments[0].shape);
  list.copy(copy, arguments[0]);
  return {.results = {copy}};
}

uint64_t structure_of(const StepList& list, size_t first_step, std::span<const uint32_t> numbers,
                      size_t first_own, const Bound& bound) {
  const auto local = [&](uint32_t buffer) -> uint64_t {
    if (first_own < numbers.size() && buffer >= numbers[first_own])
      return first_own + buffer - numbers[first_own];
    return std::ranges::find(numbers, buffer) - numbers.begin();
  };
  uint64_t hash = mix(list.steps.size() - first_step, reinterpret_cast<uintptr_t>(bound.spliced));
  hash = mix(mix(hash, bound.demanded.size()), first_own);
  for (const uint32_t number : numbers.subspan(first_own)) {
    const Buffer& buffer = list.buffers[number];
    hash = mix(hash, 2 * static_cast<uint64_t>(buffer.storage) + buffer.used);
    if (!buffer.used) continue;
    hash = mix(mix(hash, buffer.first_step - first_step), local(buffer.may_replace));
  }
  for (const Operand& result : bound.results)
    hash = mix(mix(hash, local(result.ref.buffer)), 2 * static_cast<uint64_t>(result.kind) + result.pending);
  return hash;
}

}  // namespace lissom
