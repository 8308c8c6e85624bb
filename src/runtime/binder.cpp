#include "runtime/binder.h"

#include <algorithm>

#include "runtime/memory_plan.h"

namespace lissom {
namespace {

/// What depends on shapes alone is computed once and kept in the plan, up to this size for one node.
constexpr int64_t evaluation_limit = 256 << 10;

class Binder {
 public:
  explicit Binder(int threads)
      : segment_(std::make_unique<Segment>(threads, evaluation_limit)), list_(segment_->list) {}

  void start(const Graph& graph, std::span<const Value> inputs) {
    std::vector<Operand> operands;
    for (uint32_t i = 0; i < inputs.size(); ++i)
      operands.push_back(list_.add_slot(Storage::input, i, inputs[i]));
    enter(graph, operands);
  }

  void resume(const Segment& parent, std::span<const Value> steering, std::span<const Value> dynamic_values) {
    const Suspension& suspension = *parent.suspension;
    frames_ = suspension.frames;
    list_.buffers = suspension.buffers;
    list_.dynamic_count = parent.list.dynamic_count;
    for_each_live([&](Operand& operand) {
      if (operand.pending)
        operand = whole_operand(dynamic_values[list_.buffers[operand.ref.buffer].index], operand.ref);
    });
    for (size_t i = 0; i < steering.size(); ++i) {
      frames_.back().live[suspension.steering_edges[i]].operand = list_.add_constant(steering[i].clone());
    }
    first_own_buffer_ = list_.buffers.size();
  }

  std::unique_ptr<Segment> run() {
    while (advance()) {
    }
    finish();
    return std::move(segment_);
  }

 private:
  /// Binds one node, or leaves a finished graph. Returns false at the segment's end.
  bool advance() {
    Frame& frame = frames_.back();
    if (frame.next_node == frame.graph->nodes.size()) return leave();
    const Node& node = *frame.graph->nodes[frame.next_node];
    gather(node.inputs);
    if (std::ranges::any_of(arguments_, &Operand::pending)) return suspend(node, {});

    Bound bound = list_.bind(node, arguments_);
    if (!bound.demanded.empty()) return suspend(node, bound.demanded);
    consume(node.inputs);
    if (bound.spliced) {
      enter(*bound.spliced, std::span(arguments_).last(bound.spliced->inputs.size()));
    } else {
      complete(node, bound.results);
    }
    return true;
  }

  void gather(std::span<Edge* const> edges) {
    arguments_.clear();
    for (const Edge* edge : edges) {
      if (!edge) {
        arguments_.emplace_back();
      } else if (edge->constant) {
        arguments_.push_back(list_.add_constant(edge->constant->tensor));
      } else {
        arguments_.push_back(frames_.back().live.at(edge->id).operand);
      }
    }
  }

  void consume(std::span<Edge* const> edges) {
    auto& live = frames_.back().live;
    for (const Edge* edge : edges) {
      if (!edge || edge->constant) continue;
      const auto entry = live.find(edge->id);
      if (--entry->second.uses_left == 0) live.erase(entry);
    }
  }

  void define(std::span<Edge* const> edges, std::span<Operand> operands) {
    for (size_t i = 0; i < edges.size(); ++i) {
      const Edge* edge = edges[i];
      if (!edge || edge->constant || edge->uses == 0) continue;
      frames_.back().live[edge->id] = {.operand = std::move(operands[i]), .uses_left = edge->uses};
    }
  }

  void complete(const Node& node, std::span<Operand> results) {
    define(node.outputs, results);
    ++frames_.back().next_node;
  }

  void enter(const Graph& graph, std::span<Operand> inputs) {
    frames_.push_back({.graph = &graph});
    define(graph.inputs, inputs);
  }

  bool leave() {
    gather(frames_.back().graph->outputs);
    frames_.pop_back();
    if (frames_.empty()) {
      for (uint32_t i = 0; i < arguments_.size(); ++i)
        segment_->outputs.push_back(as_output(arguments_[i], i));
      return false;
    }
    complete(*frames_.back().graph->nodes[frames_.back().next_node], arguments_);
    return true;
  }

  Operand copied(const Operand& operand) {
    Operand copy = list_.add_temporary(operand.type, operand.shape);
    list_.copy(copy, operand);
    return copy;
  }

  /// Makes the step that computes an output write it to the caller's tensor, or else adds a copy.
  Operand as_output(const Operand& operand, uint32_t index) {
    if (operand.kind != ValueKind::tensor) return operand;
    const Buffer& buffer = list_.buffers[operand.ref.buffer];
    const bool whole = operand.ref.offset == 0 && operand.contiguous() &&
                       buffer.bytes == operand.size() * static_cast<int64_t>(size_of(operand.type));
    const bool own = buffer.storage == Storage::arena && operand.ref.buffer >= first_own_buffer_;
    Operand output = whole && own ? operand : copied(operand);
    Buffer& claimed = list_.buffers[output.ref.buffer];
    claimed.storage = Storage::output;
    claimed.index = index;
    claimed.used = true;
    return output;
  }

  void for_each_live(FunctionRef<void(Operand&)> visit) {
    for (Frame& frame : frames_) {
      for (auto& [edge, live] : frame.live) visit(live.operand);
    }
  }

  bool suspend(const Node& node, std::span<const uint32_t> demanded) {
    segment_->suspension = std::make_unique<Suspension>();
    for (const uint32_t input : demanded) {
      const Operand& operand = arguments_[input];
      if (list_.is_constant(operand))
        throw blamed(node, {}, ErrorCode::fail, "it reads an input that was given up");
      segment_->suspension->steering_edges.push_back(node.inputs[input]->id);
      segment_->steering.push_back(operand.contiguous() ? operand : copied(operand));
    }
    for (const Operand& operand : segment_->steering) keep_to_the_end(operand);
    for_each_live([&](const Operand& operand) { keep_to_the_end(operand); });
    return false;
  }

  void keep_to_the_end(const Operand& operand) {
    Buffer& buffer = list_.buffers[operand.ref.buffer];
    buffer.used = true;
    buffer.last_step = static_cast<uint32_t>(list_.steps.size());
  }

  /// Moves the frames into the suspension, with the live buffers renumbered from 1.
  void hand_over(Suspension& suspension) {
    std::unordered_map<uint32_t, uint32_t> numbers{{0, 0}};
    suspension.buffers.resize(1);
    for_each_live([&](Operand& operand) {
      const auto [entry, added] = numbers.try_emplace(operand.ref.buffer, suspension.buffers.size());
      if (added) {
        Buffer& buffer = suspension.buffers.emplace_back(list_.buffers[operand.ref.buffer]);
        buffer.first_step = buffer.last_step = buffer.may_replace = 0;
        if (operand.pending) suspension.pending_values.push_back(buffer.index);
      }
      operand.ref.buffer = entry->second;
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
    if (segment.suspension) hand_over(*segment.suspension);

    constexpr size_t per_segment = 4096, per_step = 384;
    segment.footprint =
        per_segment + per_step * list_.steps.size() + sizeof(Buffer) * list_.buffers.capacity();
    segment.bases.resize(list_.buffers.size());
    for (uint32_t i = 1; i < list_.buffers.size(); ++i) {
      Buffer& buffer = list_.buffers[i];
      if (!buffer.used) {
        // The text of a string constant may be the text of another that is in use.
        const bool strings =
            buffer.value.kind() == ValueKind::tensor && buffer.value.tensor().type() == ElementType::string;
        if (!strings) buffer.value = {};
      } else if (buffer.storage == Storage::constant) {
        segment.bases[i] = address_of(buffer.value);
        segment.footprint += static_cast<size_t>(buffer.bytes);
      } else if (buffer.storage != Storage::arena) {
        segment.slots.push_back({.buffer = i,
                                 .storage = buffer.storage,
                                 .index = buffer.index,
                                 .updates_input = updated_input(buffer)});
      }
    }
  }

  std::unique_ptr<Segment> segment_;
  StepList& list_;
  std::vector<Frame> frames_;
  std::vector<Operand> arguments_;
  size_t first_own_buffer_ = 0;  // those before it were filled by earlier segments
};

}  // namespace

std::unique_ptr<Segment> bind_first_segment(const Graph& graph, std::span<const Value> inputs, int threads) {
  Binder binder(threads);
  binder.start(graph, inputs);
  return binder.run();
}

std::unique_ptr<Segment> bind_next_segment(const Segment& parent, std::span<const Value> steering,
                                           std::span<const Value> dynamic_values, int threads) {
  Binder binder(threads);
  binder.resume(parent, steering, dynamic_values);
  return binder.run();
}

}  // namespace lissom
