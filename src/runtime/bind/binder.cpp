#include "runtime/bind/binder.h"

#include <algorithm>

#include "base/features.h"
#include "ops/bands/bands.h"
#include "ops/core/steps/memory_plan.h"
#include "runtime/bind/segment_check.h"

namespace lissom {
namespace {

/// What depends on shapes alone is computed once and kept in the plan, up to this size for one node.
constexpr int64_t evaluation_limit = 256 << 10;

/// Refers to operands by their numbers among all of the segment's.
class Binder {
 public:
  Binder(SegmentEntry entry, int threads, bool with_record)
      : segment_(std::make_unique<Segment>(threads, evaluation_limit)),
        list_(segment_->list),
        operands_(record_.operands),
        first_own_buffer_(entry.buffers.size()),
        threads_(threads),
        with_record_(with_record) {
    operands_ = std::move(entry.operands);
    list_.buffers = std::move(entry.buffers);
  }

  void start(const Graph& graph) { enter(graph, numbers_from(1)); }

  void resume(const Segment& parent) {
    const Suspension& suspension = *parent.suspension;
    frames_ = suspension.frames;
    list_.dynamic_count = parent.list.dynamic_count;
    auto number = static_cast<uint32_t>(suspension.entry.operands.size());
    for (const uint32_t edge : suspension.steering_edges) frames_.back().live[edge].operand = number++;
  }

  std::unique_ptr<Segment> run() {
    while (advance()) {
    }
    finish();
    return std::move(segment_);
  }

 private:
  using Numbers = SmallVector<uint32_t, 16>;

  /// Binds one node, or leaves a finished graph. Returns false at the segment's end.
  bool advance() {
    Frame& frame = frames_.back();
    if (frame.next_node == frame.graph->nodes.size()) return leave();
    const Node& node = *frame.graph->nodes[frame.next_node];
    const Numbers inputs = gather(node.inputs);
    if (std::ranges::any_of(inputs, [&](uint32_t input) { return operands_[input].pending; }))
      return suspend(node, inputs, {});
    if (!inputs.empty() && may_start_chain(node, operands_[inputs[0]]) && advance_in_bands(frame))
      return true;

    const size_t first_result = operands_.size();
    const Bound bound = call(&node, inputs);
    if (!bound.demanded.empty()) return suspend(node, inputs, bound.demanded);
    consume(node.inputs);
    if (bound.spliced) {
      enter(*bound.spliced, inputs.from(inputs.size() - bound.spliced->inputs.size()));
    } else {
      complete(node, numbers_from(first_result));
    }
    return true;
  }

  bool advance_in_bands(Frame& frame) {
    const auto nodes = std::span(frame.graph->nodes).subspan(frame.next_node);
    const auto operand_of = [&](const Edge& edge) -> const Operand& {
      // What is known already is left to be evaluated.
      const Operand& operand = operands_[frame.live.at(edge.id).operand];
      return list_.is_constant(operand) ? operands_[0] : operand;
    };
    const auto attempt = if_linked<in_bands>();
    std::unique_ptr<Node> made = attempt ? attempt(nodes, operand_of, threads_) : nullptr;
    if (!made) return false;
    const Node& node = *segment_->made_nodes.emplace_back(std::move(made));
    with_record_ = false;
    const Numbers inputs = gather(node.inputs);
    const size_t first_result = operands_.size();
    check(!call(&node, inputs).spliced, "the images of node '{}' are too large", node.label());
    define(node.outputs, numbers_from(first_result));
    for (const auto& part : nodes.first(node.unfused->nodes.size())) consume(part->inputs);
    frame.next_node += node.unfused->nodes.size();
    return true;
  }

  /// Moves the results to the end of the operands.
  Bound call(const Node* node, std::span<const uint32_t> inputs) {
    arguments_.clear();
    for (const uint32_t input : inputs) arguments_.push_back(operands_[input]);
    const size_t first_step = list_.steps.size(), first_buffer = list_.buffers.size();
    Bound bound = bind_call(list_, node, arguments_);
    with_record_ &= inputs.size() <= BindingRecord::most_arguments;
    if (with_record_ && bound.demanded.empty())
      record_.add(node, inputs, list_, first_step, first_buffer, bound);
    for (Operand& result : bound.results) add(std::move(result));
    return bound;
  }

  uint32_t add(Operand operand) {
    operands_.push_back(std::move(operand));
    return static_cast<uint32_t>(operands_.size() - 1);
  }

  Numbers numbers_from(size_t first) const {
    Numbers numbers;
    for (size_t i = first; i < operands_.size(); ++i) numbers.push_back(static_cast<uint32_t>(i));
    return numbers;
  }

  Numbers gather(std::span<Edge* const> edges) {
    Numbers numbers;
    for (const Edge* edge : edges) {
      if (!edge) {
        numbers.push_back(0);
      } else if (edge->constant) {
        numbers.push_back(add(list_.add_constant(edge->constant->tensor)));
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

  void complete(const Node& node, std::span<const uint32_t> results) {
    define(node.outputs, results);
    ++frames_.back().next_node;
  }

  void enter(const Graph& graph, std::span<const uint32_t> inputs) {
    frames_.push_back({.graph = &graph});
    define(graph.inputs, inputs);
  }

  bool leave() {
    const Numbers results = gather(frames_.back().graph->outputs);
    frames_.pop_back();
    if (!frames_.empty()) {
      complete(*frames_.back().graph->nodes[frames_.back().next_node], results);
      return true;
    }
    for (uint32_t i = 0; i < results.size(); ++i) export_to(segment_->outputs, as_output(results[i], i));
    return false;
  }

  void export_to(std::vector<Operand>& exports, uint32_t number) {
    exports.push_back(operands_[number]);
    record_.exports.push_back(number);
  }

  uint32_t copied(uint32_t number) {
    call(nullptr, {&number, 1});
    return static_cast<uint32_t>(operands_.size() - 1);
  }

  /// Makes the step that computes an output write it to the caller's tensor, or else adds a copy.
  uint32_t as_output(uint32_t number, uint32_t index) {
    const Operand& operand = operands_[number];
    if (operand.kind != ValueKind::tensor) return number;
    const bool own = list_.buffers[operand.ref.buffer].storage == Storage::arena &&
                     operand.ref.buffer >= first_own_buffer_;
    if (!own || !list_.fills_its_buffer(operand)) number = copied(number);
    Buffer& claimed = list_.buffers[operands_[number].ref.buffer];
    claimed.storage = Storage::output;
    claimed.index = index;
    claimed.used = true;
    return number;
  }

  void for_each_live(FunctionRef<void(uint32_t&)> visit) {
    for (Frame& frame : frames_) {
      for (auto& [edge, live] : frame.live) visit(live.operand);
    }
  }

  bool suspend(const Node& node, std::span<const uint32_t> inputs, std::span<const uint32_t> demanded) {
    segment_->suspension = std::make_unique<Suspension>();
    for (const uint32_t input : demanded) {
      const uint32_t number = inputs[input];
      if (list_.is_constant(operands_[number]))
        throw blamed(node, {}, ErrorCode::fail, "it reads an input that was given up");
      segment_->suspension->steering_edges.push_back(node.inputs[input]->id);
      export_to(segment_->steering, operands_[number].contiguous() ? number : copied(number));
    }
    for (const Operand& operand : segment_->steering) keep_to_the_end(operand);
    for_each_live([&](uint32_t number) { keep_to_the_end(operands_[number]); });
    return false;
  }

  void keep_to_the_end(const Operand& operand) {
    Buffer& buffer = list_.buffers[operand.ref.buffer];
    buffer.used = true;
    buffer.last_step = static_cast<uint32_t>(list_.steps.size());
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
        entry.buffers.push_back(handed_over(list_.buffers[operand.ref.buffer]));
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
    const Buffer& earlier = list_.buffers[buffer.may_replace];
    if (earlier.storage != Storage::input || earlier.last_step > buffer.written_by_step) return std::nullopt;
    return earlier.index;
  }

  void finish() {
    Segment& segment = *segment_;
    for (const Operand& output : segment.outputs) list_.buffers[output.ref.buffer].used = true;
    segment.arena_bytes = plan_arena(list_.buffers);
    check_memory(segment, operands_);
    if (segment.suspension) hand_over(*segment.suspension);

    constexpr size_t per_segment = 4096, per_step = 384;
    segment.footprint =
        per_segment + per_step * list_.steps.size() + sizeof(Buffer) * list_.buffers.capacity();
    segment.bases.resize(list_.buffers.size());
    for (uint32_t i = 1; i < list_.buffers.size(); ++i) {
      Buffer& buffer = list_.buffers[i];
      if (buffer.storage == Storage::constant) {
        // The text of a string constant may be the text of another that is in use.
        const bool strings =
            buffer.value.kind() == ValueKind::tensor && buffer.value.tensor().type() == ElementType::string;
        if (!buffer.used && !strings && !with_record_) buffer.value = {};
        segment.bases[i] = address_of(buffer.value);
        if (segment.bases[i]) segment.footprint += static_cast<size_t>(buffer.bytes);
      } else if (buffer.used && buffer.storage != Storage::arena) {
        segment.slots.push_back({.buffer = i,
                                 .storage = buffer.storage,
                                 .index = buffer.index,
                                 .updates_input = updated_input(buffer)});
      }
    }
    if (!with_record_) return;
    segment.footprint += sizeof(Operand) * operands_.capacity() + per_step * record_.calls.size();
    segment.record = std::make_unique<BindingRecord>(std::move(record_));
  }

  std::unique_ptr<Segment> segment_;
  StepList& list_;
  BindingRecord record_;
  std::vector<Operand>& operands_;
  size_t first_own_buffer_;  // those before it came with the entry
  int threads_;
  bool with_record_;
  std::vector<Frame> frames_;
  std::vector<Operand> arguments_;
};

}  // namespace

std::unique_ptr<Segment> bind_segment(const Graph& graph, const Segment* parent, SegmentEntry entry,
                                      int threads, bool with_record) {
  Binder binder(std::move(entry), threads, with_record);
  parent ? binder.resume(*parent) : binder.start(graph);
  return binder.run();
}

}  // namespace lissom
