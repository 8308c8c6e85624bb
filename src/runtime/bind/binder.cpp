#include "runtime/bind/binder.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "runtime/bind/segment_check.h"

namespace lissom {
namespace {

std::unique_ptr<Segment> segment_with(std::vector<Buffer> buffers) {
  auto segment = std::make_unique<Segment>();
  segment->schedule.buffers = std::move(buffers);
  return segment;
}

/// Walks the graph, and has each node called. It refers to operands by their numbers in the dataflow.
class Binder {
 public:
  Binder(SegmentEntry entry, int threads, bool with_record)
      : segment_(segment_with(std::move(entry.buffers))),
        schedule_(segment_->schedule),
        record_{.dataflow = {.operands = std::move(entry.operands)}},
        operands_(record_.dataflow.operands),
        linker_(schedule_, record_.dataflow, threads, with_record),
        threads_(threads),
        with_record_(with_record) {}

  void start(const Graph& graph) { enter(graph, numbers_from(1, operands_.size() - 1)); }

  void resume(const Segment& parent) {
    const Suspension& suspension = *parent.suspension;
    frames_ = suspension.frames;
    schedule_.dynamic_count = parent.schedule.dynamic_count;
    auto number = static_cast<uint32_t>(suspension.entry.operands.size());
    for (const uint32_t edge : suspension.data_edges) frames_.back().live[edge].operand = number++;
  }

  std::unique_ptr<Segment> run() {
    while (advance()) {
    }
    finish();
    return std::move(segment_);
  }

 private:
  using Numbers = SmallVector<uint32_t, 16>;

  /// Makes one call, or leaves a finished graph. Returns false at the segment's end.
  bool advance() {
    const Frame& frame = frames_.back();
    const Nodes rest = std::span(frame.graph->nodes).subspan(frame.next_node);
    if (rest.empty()) return leave();
    std::optional<Region> region = Region::at(rest, [&](const Edge& edge) {
      const auto live = frame.live.find(edge.id);
      return live == frame.live.end() ? 0 : live->second.operand;
    });
    if (region) region->choose(schedule_, record_.dataflow, threads_);
    const Node& node = region ? region->node() : *rest[0];
    const Nodes covered = region ? region->covered() : rest.first(1);

    const Numbers inputs = gather(node.inputs);
    if (std::ranges::any_of(inputs, [&](uint32_t input) { return operands_[input].pending; }))
      return suspend(node, inputs, {});
    const auto [routine, first_result] = linker_.call(node, inputs);
    if (!routine.demanded.empty()) return suspend(node, inputs, Numbers(routine.demanded.from(0)));
    if (region && (with_record_ || covered.size() > 1))
      segment_->regions.emplace_back(schedule_.calls.size() - 1, std::move(*region));

    if (!routine.spliced) define(node.outputs, numbers_from(first_result, node.outputs.size()));
    for (const auto& part : covered) consume(part->inputs);
    if (routine.spliced) {
      enter(*routine.spliced, inputs.from(inputs.size() - routine.spliced->inputs.size()));
    } else {
      frames_.back().next_node += covered.size();
    }
    return true;
  }

  static Numbers numbers_from(uint32_t first, size_t count) {
    Numbers numbers;
    for (uint32_t i = 0; i < count; ++i) numbers.push_back(first + i);
    return numbers;
  }

  Numbers gather(std::span<Edge* const> edges) {
    Numbers numbers;
    for (const Edge* edge : edges) {
      if (!edge) {
        numbers.push_back(0);
      } else if (edge->constant) {
        numbers.push_back(linker_.add_constant(edge->constant->tensor.get()));
      } else {
        numbers.push_back(frames_.back().live.at(edge->id).operand);
      }
    }
    return numbers;
  }

  void consume(std::span<Edge* const> edges) {
    auto& live = frames_.back().live;
    for (const Edge* edge : edges) {
      if (!edge || edge->constant) continue;
      const auto entry = live.find(edge->id);
      if (entry != live.end() && --entry->second.uses_left == 0) live.erase(entry);
    }
  }

  void define(std::span<Edge* const> edges, std::span<const uint32_t> numbers) {
    for (size_t i = 0; i < edges.size(); ++i) {
      const Edge* edge = edges[i];
      if (!edge || edge->constant || edge->uses == 0) continue;
      frames_.back().live[edge->id] = {.operand = numbers[i], .uses_left = edge->uses};
    }
  }

  void enter(const Graph& graph, std::span<const uint32_t> inputs) {
    frames_.push_back({.graph = &graph});
    define(graph.inputs, inputs);
  }

  bool leave() {
    const Numbers results = gather(frames_.back().graph->outputs);
    frames_.pop_back();
    if (!frames_.empty()) {
      Frame& outer = frames_.back();
      define(outer.graph->nodes[outer.next_node++]->outputs, results);
      return true;
    }
    for (uint32_t i = 0; i < results.size(); ++i) {
      const bool is_tensor = operands_[results[i]].kind == ValueKind::tensor;
      export_to(segment_->outputs, is_tensor ? linker_.place_in_output(results[i], i) : results[i]);
    }
    return false;
  }

  void export_to(std::vector<Operand>& exports, uint32_t number) {
    exports.push_back(operands_[number]);
    record_.exports.push_back(number);
  }

  void for_each_live(FunctionRef<void(uint32_t&)> visit) {
    for (Frame& frame : frames_) {
      for (auto& [edge, live] : frame.live) visit(live.operand);
    }
  }

  /// `demanded` is a copy, since further calls reuse the routine.
  bool suspend(const Node& node, std::span<const uint32_t> inputs, const Numbers& demanded) {
    segment_->suspension = std::make_unique<Suspension>();
    for (const uint32_t input : demanded) {
      const uint32_t number = inputs[input];
      if (schedule_.buffers[operands_[number].ref.buffer].storage == Storage::constant)
        throw blamed(node, {}, ErrorCode::fail, "it reads an input that was given up");
      segment_->suspension->data_edges.push_back(node.inputs[input]->id);
      export_to(segment_->data_inputs, operands_[number].contiguous() ? number : linker_.copy(number));
    }
    for (const Operand& operand : segment_->data_inputs) schedule_.keep_alive(operand.ref.buffer);
    for_each_live([&](uint32_t number) { schedule_.keep_alive(operands_[number].ref.buffer); });
    return false;
  }

  /// Moves the frames into the suspension, with the live operands and their buffers renumbered from 1.
  void hand_over(Suspension& suspension) {
    SegmentEntry& entry = suspension.entry = entry_with({});
    std::unordered_map<uint32_t, uint32_t> buffer_numbers{{0, 0}};
    record_.handed_operands = record_.handed_buffers = {0};
    for_each_live([&](uint32_t& number) {
      Operand& operand = entry.operands.emplace_back(operands_[number]);
      const auto [buffer, added] = buffer_numbers.try_emplace(operand.ref.buffer, entry.buffers.size());
      if (added) {
        entry.buffers.push_back(handed_over(schedule_.buffers[operand.ref.buffer]));
        record_.handed_buffers.push_back(operand.ref.buffer);
        if (operand.pending) suspension.pending_values.push_back(entry.buffers.back().index);
      }
      operand.ref.buffer = buffer->second;
      record_.handed_operands.push_back(number);
      number = static_cast<uint32_t>(entry.operands.size() - 1);
    });
    suspension.frames = std::move(frames_);
  }

  std::optional<uint32_t> updated_input(const Buffer& buffer) const {
    const Buffer& earlier = schedule_.buffers[buffer.may_replace];
    if (earlier.storage != Storage::input || earlier.last_step >= buffer.written_before_step)
      return std::nullopt;
    return earlier.index;
  }

  /// Sets the constants' addresses, and lists the buffers whose addresses only a run knows.
  void settle_buffers(Segment& segment) {
    segment.bases.resize(schedule_.buffers.size());
    for (uint32_t i = 1; i < schedule_.buffers.size(); ++i) {
      Buffer& buffer = schedule_.buffers[i];
      if (buffer.storage == Storage::constant) {
        if (!buffer.used && !with_record_) buffer.value = {};
        segment.bases[i] = address_of(buffer.value);
        if (segment.bases[i]) segment.footprint += static_cast<size_t>(buffer.bytes);
      } else if (buffer.used && buffer.storage != Storage::arena) {
        segment.slots.push_back({.buffer = i,
                                 .storage = buffer.storage,
                                 .index = buffer.index,
                                 .updates_input = updated_input(buffer)});
      }
    }
    segment.addresses.resize(schedule_.numbers.size());
    for (uint32_t i = 0; i < schedule_.numbers.size(); ++i) {
      const Storage storage = schedule_.buffers[schedule_.numbers[i]].storage;
      if (storage != Storage::constant && storage != Storage::arena) segment.slot_addresses.push_back(i);
    }
  }

  void finish() {
    Segment& segment = *segment_;
    for (const Operand& output : segment.outputs) schedule_.keep_alive(output.ref.buffer);
    schedule_.plan_memory();
    check_memory(segment, operands_);
    if (segment.suspension) hand_over(*segment.suspension);

    constexpr size_t per_segment = 4096, per_step = 512, per_recorded_call = 128;
    segment.footprint =
        per_segment + per_step * schedule_.steps.size() + sizeof(Buffer) * schedule_.buffers.capacity();
    settle_buffers(segment);
    if (!with_record_) return;
    segment.footprint += sizeof(Operand) * operands_.capacity() + per_recorded_call * schedule_.calls.size();
    segment.record = std::make_unique<BindingRecord>(std::move(record_));
  }

  std::unique_ptr<Segment> segment_;
  Schedule& schedule_;
  BindingRecord record_;
  std::vector<Operand>& operands_;
  Linker linker_;
  int threads_;
  bool with_record_;
  std::vector<Frame> frames_;
};

}  // namespace

std::unique_ptr<Segment> bind_segment(const Graph& graph, const Segment* parent, SegmentEntry entry,
                                      int threads, bool with_record) {
  Binder binder(std::move(entry), threads, with_record);
  parent ? binder.resume(*parent) : binder.start(graph);
  return binder.run();
}

}  // namespace lissom
