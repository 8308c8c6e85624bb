#include "runtime/schedule/linker.h"

#include <utility>

#include "base/arithmetic.h"

namespace lissom {
namespace {

/// What depends on shapes alone is computed once and kept in the plan, up to this size for one node.
constexpr int64_t evaluation_limit = 256 << 10;

}  // namespace

uint64_t structure_of(const Routine& routine) {
  uint64_t hash = mix(routine.step_count(), reinterpret_cast<uintptr_t>(routine.spliced));
  hash = mix(mix(hash, routine.demanded.size()), routine.first_own_buffer);
  for (const Buffer& buffer : std::span(routine.buffers).subspan(routine.first_own_buffer)) {
    hash = mix(mix(hash, static_cast<uint64_t>(buffer.storage)), buffer.first_step);
    hash = mix(mix(hash, buffer.may_replace), buffer.written_before_step);
  }
  for (const Operand& result : routine.results)
    hash = mix(mix(hash, result.ref.buffer), 2 * static_cast<uint64_t>(result.kind) + result.pending);
  return hash;
}

Linker::Linker(Schedule& schedule, Dataflow& dataflow, int threads, bool records_calls)
    : schedule_(schedule),
      dataflow_(dataflow),
      builder_(threads, evaluation_limit),
      records_calls_(records_calls),
      first_own_buffer_(schedule.buffers.size()) {}

uint32_t Linker::add(Operand operand) {
  dataflow_.operands.push_back(std::move(operand));
  return static_cast<uint32_t>(dataflow_.operands.size() - 1);
}

uint32_t Linker::add_constant(Value value) {
  const Ref ref{.buffer = static_cast<uint32_t>(schedule_.buffers.size())};
  Buffer& buffer = schedule_.buffers.emplace_back();
  buffer.value = std::move(value);
  return add(whole_operand(buffer.value, ref));
}

Routine& Linker::bind(const Node* node, std::span<const uint32_t> arguments) {
  builder_.start();
  parameters_.assign(1, 0);
  local_numbers_.resize(schedule_.buffers.size());
  for (const uint32_t number : arguments) {
    uint32_t& buffer = builder_.add_argument(operand(number)).ref.buffer;
    uint32_t& local = local_numbers_[buffer];
    if (local >= parameters_.size() || parameters_[local] != buffer) {
      local = builder_.add_parameter(schedule_.buffers[buffer]);
      parameters_.push_back(buffer);
    }
    buffer = local;
  }
  return node ? builder_.bind(*node) : builder_.copy_argument();
}

Linker::Linked Linker::call(const Node& node, std::span<const uint32_t> inputs) {
  const Edge* target = alias_target_of(node);
  if (!target) return link(&node, inputs);
  // The target passes from each of its writers to the next like any other operand.
  uint32_t& latest = alias_targets_[target];
  SmallVector<uint32_t, 16> arguments(inputs);
  arguments.push_back(latest);
  const Linked linked = link(&node, arguments);
  if (!linked.routine.results.empty()) latest = static_cast<uint32_t>(dataflow_.operands.size() - 1);
  return linked;
}

uint32_t Linker::copy(uint32_t operand) { return link(nullptr, {&operand, 1}).first_result; }

Linker::Linked Linker::link(const Node* node, std::span<const uint32_t> arguments) {
  Routine& routine = bind(node, arguments);
  const auto first_result = static_cast<uint32_t>(dataflow_.operands.size());
  if (!routine.demanded.empty()) return {routine, first_result};

  if (records_calls_) {
    dataflow_.sites.push_back({static_cast<uint32_t>(dataflow_.arguments.size()),
                               static_cast<uint32_t>(arguments.size()), first_result, structure_of(routine)});
    dataflow_.arguments.insert(dataflow_.arguments.end(), arguments.begin(), arguments.end());
  }
  schedule_.append(node, routine, parameters_);
  const uint32_t first_number = schedule_.calls.back().first_number;
  for (Operand& result : routine.results) {
    result.ref.buffer = schedule_.numbers[first_number + result.ref.buffer];
    add(std::move(result));
  }
  if (!records_calls_ && !routine.body) {
    schedule_.calls.pop_back();
    schedule_.numbers.resize(first_number);
  }
  return {routine, first_result};
}

uint32_t Linker::place_in_output(uint32_t number, uint32_t index) {
  const uint32_t buffer = operand(number).ref.buffer;
  const bool own = schedule_.buffers[buffer].storage == Storage::arena && buffer >= first_own_buffer_;
  if (!own || !fills_its_buffer(operand(number), schedule_.buffers)) number = copy(number);
  Buffer& claimed = schedule_.buffers[operand(number).ref.buffer];
  claimed.storage = Storage::output;
  claimed.index = index;
  claimed.used = true;
  return number;
}

}  // namespace lissom
