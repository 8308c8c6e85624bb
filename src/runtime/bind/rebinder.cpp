#include "runtime/bind/rebinder.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/bands/chain.h"
#include "ops/core/steps/memory_plan.h"
#include "passes/rewriting/equality.h"
#include "runtime/bind/segment_check.h"

namespace lissom {
namespace {

/// Whether two operands would be equal if they lay in the same buffer.
bool lie_alike(const Operand& a, const Operand& b) {
  return a.kind == b.kind && a.type == b.type && a.pending == b.pending && a.ref.offset == b.ref.offset &&
         a.shape == b.shape && a.strides == b.strides;
}

/// Whether the steps of one node would serve the other, given equal arguments.
bool interchangeable(const Node& a, const Node& b) {
  const auto is_plain = [](const Node& node) {
    return !node.prepared && !node.unfused && !node.op->traits.random && !node.has_subgraphs();
  };
  return a.op == b.op && is_plain(a) && is_plain(b) && a.inputs.size() == b.inputs.size() &&
         applies_the_same(a, b);
}

class Rebinder {
 public:
  Rebinder(Segment& segment, BindingRecord& record)
      : segment_(segment),
        record_(record),
        buffers_(segment.list.buffers),
        changed_operands_(record_.operands.size()),
        changed_buffers_(buffers_.size()),
        // A node costs more to bind alone, so at about half of them nothing is gained.
        allowance_(8 + record_.calls.size() / 2) {}

  bool run(SegmentEntry entry) {
    take_entry(entry);
    for (uint32_t i = 0; i < record_.calls.size(); ++i) {
      if (is_reached(record_.calls[i]) && !redo(i)) return false;
    }
    if (outgrown_) plan_again(entry.buffers.size());
    if (segment_.suspension) hand_over(segment_.suspension->entry);
    return update_exports();
  }

 private:
  using Call = BindingRecord::Call;

  std::span<const BindingRecord::Argument> arguments_of(const Call& call) const {
    return std::span(record_.arguments).subspan(call.first_argument, call.argument_count);
  }

  void take_entry(SegmentEntry& entry) {
    for (uint32_t i = 1; i < entry.buffers.size(); ++i) {
      const Buffer& given = entry.buffers[i];
      Buffer& buffer = buffers_[i];
      if (given.storage == Storage::constant) set_constant(i, given.value);
      outgrown_ |= given.offset != buffer.offset || given.reserved > buffer.reserved;
      buffer.offset = given.offset;
      buffer.reserved = given.reserved;
      buffer.bytes = given.bytes;
    }
    for (uint32_t i = 1; i < entry.operands.size(); ++i) set_operand(i, entry.operands[i]);
  }

  void set_constant(uint32_t number, const Value& value) {
    Value& held = buffers_[number].value;
    if (held.kind() == ValueKind::tensor && value.kind() == ValueKind::tensor) {
      const bool same = address_of(held) == address_of(value) && held.shape() == value.shape();
      if (same || equal(held.tensor(), value.tensor())) return;
    }
    held = value;
    segment_.bases[number] = address_of(held);
    changed_buffers_[number] = true;
  }

  /// The operand stays in its buffer.
  void set_operand(uint32_t number, const Operand& operand) {
    Operand& held = record_.operands[number];
    const uint32_t buffer = held.ref.buffer;
    if (lie_alike(held, operand) && !changed_buffers_[buffer]) return;
    held = operand;
    held.ref.buffer = buffer;
    changed_operands_[number] = true;
  }

  bool is_reached(const Call& call) const {
    return std::ranges::any_of(arguments_of(call),
                               [&](auto given) { return changed_operands_[given.operand]; });
  }

  bool redo(uint32_t index) {
    Call& call = record_.calls[index];
    // Binding afresh may choose bands, and the result must not depend on which way was taken.
    if (call.node && may_start_chain(*call.node, record_.operands[arguments_of(call)[0].operand]))
      return false;
    if (call.model == Call::unknown) call.model = find_model(index);
    std::shared_ptr<const Routine> routine = record_.calls[call.model].routine;
    if (call.model == index || !routine || !serves(*routine, call)) {
      if (allowance_-- == 0) return false;
      routine = bind_alone(call);
    }
    if (routine->structure != call.structure) return false;

    const uint32_t* numbers = &record_.numbers[call.first_number];
    for (size_t i = routine->first_own_buffer; i < routine->list.buffers.size(); ++i)
      take_buffer(numbers[i], routine->list.buffers[i]);
    for (uint32_t i = 0; i < routine->results.size(); ++i)
      set_operand(call.first_result + i, routine->results[i]);
    if (!call.routine) {
      for (size_t i = 0; i < routine->list.steps.size(); ++i)
        segment_.list.steps[call.first_step + i].rebound_call = index + 1;
    }
    call.routine = std::move(routine);
    return true;
  }

  uint32_t find_model(uint32_t index) {
    constexpr size_t models_kept = 16;
    const Node* node = record_.calls[index].node;
    if (!node) return index;
    for (const uint32_t model : record_.models) {
      if (model < index && interchangeable(*record_.calls[model].node, *node)) return model;
    }
    if (record_.models.size() == models_kept) record_.models.erase(record_.models.begin());
    record_.models.push_back(index);
    return index;
  }

  /// Whether the routine of an equal node was bound to arguments like this call's.
  bool serves(const Routine& routine, const Call& call) const {
    const Operand* expected = routine.arguments.data();
    for (const auto [number, local_buffer] : arguments_of(call)) {
      const Operand& operand = record_.operands[number];
      if (local_buffer != expected->ref.buffer || !lie_alike(operand, *expected++)) return false;
      if (!operand) continue;
      const Buffer &given = buffers_[operand.ref.buffer], &assumed = routine.list.buffers[local_buffer];
      if ((given.storage == Storage::constant) != (assumed.storage == Storage::constant)) return false;
      if (given.storage == Storage::constant &&
          (operand.kind != ValueKind::tensor || address_of(given.value) != address_of(assumed.value)))
        return false;
    }
    return true;
  }

  std::shared_ptr<const Routine> bind_alone(const Call& call) const {
    auto routine = std::make_shared<Routine>(segment_.list.empty_like());
    StepList& list = routine->list;
    routine->arguments.reserve(call.argument_count);
    for (const auto [number, local_buffer] : arguments_of(call)) {
      Operand& argument = routine->arguments.emplace_back(record_.operands[number]);
      if (local_buffer == list.buffers.size()) {
        const Buffer& given = buffers_[argument.ref.buffer];
        const bool constant = given.storage == Storage::constant;
        list.add_buffer({.storage = constant ? Storage::constant : Storage::input,
                         .bytes = given.bytes,
                         .value = given.value});
      }
      argument.ref.buffer = local_buffer;
    }
    routine->first_own_buffer = static_cast<uint32_t>(list.buffers.size());
    Bound bound = bind_call(list, call.node, routine->arguments);
    SmallVector<uint32_t, 32> numbers;
    for (uint32_t i = 0; i < list.buffers.size(); ++i) numbers.push_back(i);
    routine->structure = structure_of(list, 0, numbers, routine->first_own_buffer, bound);
    routine->results = std::move(bound.results);
    return routine;
  }

  void take_buffer(uint32_t number, const Buffer& needed) {
    Buffer& buffer = buffers_[number];
    if (buffer.storage == Storage::constant) set_constant(number, needed.value);
    buffer.bytes = needed.bytes;
    if (!in_arena(buffer) || buffer.bytes <= buffer.reserved) return;
    buffer.reserved = checked_add(buffer.bytes, buffer.bytes / 4);  // it will grow again
    outgrown_ = true;
  }

  void plan_again(size_t first_own_buffer) {
    for (Buffer& buffer : std::span(buffers_).subspan(first_own_buffer)) buffer.offset = -1;
    segment_.arena_bytes = plan_arena(buffers_);
    segment_.arena = nullptr;
  }

  void hand_over(SegmentEntry& entry) const {
    for (size_t i = 1; i < entry.operands.size(); ++i) {
      const uint32_t buffer = entry.operands[i].ref.buffer;
      entry.operands[i] = record_.operands[record_.handed_operands[i]];
      entry.operands[i].ref.buffer = buffer;
    }
    for (size_t i = 1; i < entry.buffers.size(); ++i)
      entry.buffers[i] = handed_over(buffers_[record_.handed_buffers[i]]);
  }

  bool update_exports() {
    std::vector<Operand>& exports = segment_.suspension ? segment_.steering : segment_.outputs;
    for (size_t i = 0; i < exports.size(); ++i) {
      // An operand that has not changed may lie in a buffer that has, so all are looked at.
      const Operand& operand = record_.operands[record_.exports[i]];
      if (operand.kind != exports[i].kind) return false;
      const bool fits = segment_.suspension ? operand.contiguous() : segment_.list.fills_its_buffer(operand);
      if (operand.kind == ValueKind::tensor && !fits) return false;
      exports[i] = operand;
    }
    return true;
  }

  Segment& segment_;
  BindingRecord& record_;
  std::vector<Buffer>& buffers_;
  std::vector<uint8_t> changed_operands_;
  std::vector<uint8_t> changed_buffers_;  // constants with other elements
  size_t allowance_;                      // of nodes to bind
  bool outgrown_ = false;
};

}  // namespace

bool rebind(Segment& segment, SegmentEntry entry) {
  std::unique_ptr<BindingRecord> record = std::move(segment.record);
  try {
    if (!Rebinder(segment, *record).run(std::move(entry))) return false;
  } catch (const Error&) {
    return false;  // binding afresh will report it, if the node is still on the way
  }
  check_memory(segment, record->operands);
  segment.record = std::move(record);
  return true;
}

}  // namespace lissom
