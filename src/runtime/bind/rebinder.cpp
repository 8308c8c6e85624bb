#include "runtime/bind/rebinder.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ops/core/operator.h"
#include "passes/rewriting/equality.h"
#include "runtime/bind/segment_check.h"
#include "runtime/schedule/memory_plan.h"

namespace lissom {
namespace {

/// Whether two operands would be equal if they lay in the same buffer.
bool lie_alike(const Operand& a, const Operand& b) {
  return a.kind == b.kind && a.type == b.type && a.pending == b.pending && a.ref.offset == b.ref.offset &&
         a.shape == b.shape && a.strides == b.strides;
}

/// Whether a node's routine depends on nothing but its operator, attributes and arguments.
bool is_shareable(const Node& node) {
  return !node.prepared && !node.unfused && !node.op->traits.random && !node.has_subgraphs() &&
         !alias_target_of(node);
}

bool interchangeable(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs.size() == b.inputs.size() && applies_the_same(a, b);
}

class Rebinder {
 public:
  Rebinder(Segment& segment, BindingRecord& record, int threads)
      : segment_(segment),
        record_(record),
        schedule_(segment.schedule),
        dataflow_(record.dataflow),
        buffers_(schedule_.buffers),
        linker_(schedule_, dataflow_, threads, true),
        threads_(threads),
        changed_operands_(dataflow_.operands.size()),
        changed_buffers_(buffers_.size()),
        // Beyond that, a fresh plan costs little more, and lays out its arena better.
        allowance_(8 + schedule_.calls.size() / 2) {}

  bool run(SegmentEntry entry) {
    segment_.arena.reset();
    record_.prototype_of.resize(schedule_.calls.size(), unknown);
    take_entry(entry);
    auto region = segment_.regions.begin();
    for (uint32_t call = 0; call < schedule_.calls.size(); ++call) {
      const bool has_region = region != segment_.regions.end() && region->first == call;
      if (!update(call, has_region ? &region++->second : nullptr)) return false;
    }
    if (outgrown_) plan_again(entry.buffers.size());
    if (segment_.suspension) hand_over(segment_.suspension->entry);
    return update_exports();
  }

 private:
  using CallSite = Dataflow::CallSite;
  static constexpr uint32_t unknown = UINT32_MAX, none = unknown - 1;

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
    Operand& held = dataflow_.operands[number];
    const uint32_t buffer = held.ref.buffer;
    if (lie_alike(held, operand) && !changed_buffers_[buffer]) return;
    held = operand;
    held.ref.buffer = buffer;
    changed_operands_[number] = true;
  }

  bool update(uint32_t call, Region* region) {
    if (region && region->reads_any(changed_operands_)) {
      const size_t length = region->covered().size();
      region->choose(schedule_, dataflow_, threads_);
      if (region->covered().size() != length) return false;
      schedule_.calls[call].node = &region->node();
      if (length > 1) return redo(call);
    }
    const auto has_changed = [&](uint32_t operand) { return changed_operands_[operand]; };
    return std::ranges::none_of(dataflow_.arguments_of(dataflow_.sites[call]), has_changed) || redo(call);
  }

  bool redo(uint32_t call) {
    const CallSite& site = dataflow_.sites[call];
    BindingRecord::Prototype* prototype = prototype_for(call);
    if (prototype && prototype->call != call && serves(prototype->routine, call)) {
      replace(call, prototype->routine);
      return true;
    }
    if (allowance_-- == 0) return false;
    Routine& routine = linker_.bind(schedule_.calls[call].node, dataflow_.arguments_of(site));
    if (structure_of(routine) != site.structure) return false;
    replace(call, routine);
    if (prototype && prototype->call == call) std::swap(prototype->routine, routine);
    return true;
  }

  void replace(uint32_t call, const Routine& routine) {
    const uint32_t* numbers = &schedule_.numbers[schedule_.calls[call].first_number];
    for (size_t i = routine.first_own_buffer; i < routine.buffers.size(); ++i)
      take_buffer(numbers[i], routine.buffers[i]);
    for (uint32_t i = 0; i < routine.results.size(); ++i)
      set_operand(dataflow_.sites[call].first_result + i, routine.results[i]);
    schedule_.replace_body(call, routine);
  }

  /// The first call of an equal node, among the latest few kinds. It may be this one.
  BindingRecord::Prototype* prototype_for(uint32_t call) {
    constexpr size_t kinds_compared = 16;
    std::vector<BindingRecord::Prototype>& prototypes = record_.prototypes;
    uint32_t& place = record_.prototype_of[call];
    const Node* node = schedule_.calls[call].node;
    if (place == unknown && (!node || !is_shareable(*node))) place = none;
    for (size_t i = prototypes.size(); place == unknown && i > 0 && i + kinds_compared > prototypes.size();
         --i) {
      const uint32_t earlier = prototypes[i - 1].call;
      if (earlier < call && interchangeable(*schedule_.calls[earlier].node, *node))
        place = static_cast<uint32_t>(i - 1);
    }
    if (place == unknown) {
      place = static_cast<uint32_t>(prototypes.size());
      prototypes.push_back({.call = call});
    }
    return place == none ? nullptr : &prototypes[place];
  }

  /// Whether the routine of an equal node was bound to arguments like this call's.
  bool serves(const Routine& routine, uint32_t call) const {
    const CallSite& site = dataflow_.sites[call];
    if (structure_of(routine) != site.structure) return false;
    const uint32_t* numbers = &schedule_.numbers[schedule_.calls[call].first_number];
    const Operand* expected = routine.arguments.data();
    for (const uint32_t number : dataflow_.arguments_of(site)) {
      const Operand& operand = dataflow_.operands[number];
      const uint32_t local = expected->ref.buffer;
      if (numbers[local] != operand.ref.buffer || !lie_alike(operand, *expected++)) return false;
      if (!operand) continue;
      const Buffer &given = buffers_[operand.ref.buffer], &assumed = routine.buffers[local];
      if ((given.storage == Storage::constant) != (assumed.storage == Storage::constant)) return false;
      if (given.storage == Storage::constant &&
          (operand.kind != ValueKind::tensor || address_of(given.value) != address_of(assumed.value)))
        return false;
    }
    return true;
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
    schedule_.plan_memory();
  }

  void hand_over(SegmentEntry& entry) const {
    for (size_t i = 1; i < entry.operands.size(); ++i) {
      const uint32_t buffer = entry.operands[i].ref.buffer;
      entry.operands[i] = dataflow_.operands[record_.handed_operands[i]];
      entry.operands[i].ref.buffer = buffer;
    }
    for (size_t i = 1; i < entry.buffers.size(); ++i)
      entry.buffers[i] = handed_over(buffers_[record_.handed_buffers[i]]);
  }

  bool update_exports() {
    std::vector<Operand>& exports = segment_.suspension ? segment_.data_inputs : segment_.outputs;
    for (size_t i = 0; i < exports.size(); ++i) {
      // An operand that has not changed may lie in a buffer that has, so all are looked at.
      const Operand& operand = dataflow_.operands[record_.exports[i]];
      if (operand.kind != exports[i].kind) return false;
      const bool fits = segment_.suspension ? operand.contiguous() : fills_its_buffer(operand, buffers_);
      if (operand.kind == ValueKind::tensor && !fits) return false;
      exports[i] = operand;
    }
    return true;
  }

  Segment& segment_;
  BindingRecord& record_;
  Schedule& schedule_;
  Dataflow& dataflow_;
  std::vector<Buffer>& buffers_;
  Linker linker_;
  int threads_;
  std::vector<uint8_t> changed_operands_;
  std::vector<uint8_t> changed_buffers_;  // constants with other elements
  size_t allowance_;                      // of nodes to bind
  bool outgrown_ = false;
};

}  // namespace

bool rebind(Segment& segment, SegmentEntry entry, int threads) {
  std::unique_ptr<BindingRecord> record = std::move(segment.record);
  try {
    if (!Rebinder(segment, *record, threads).run(std::move(entry))) return false;
  } catch (const Error&) {
    return false;  // binding afresh will report it, if the node is still on the way
  }
  check_memory(segment, record->dataflow.operands);
  segment.record = std::move(record);
  return true;
}

}  // namespace lissom
