// A plan: the steps for one set of input shapes, as a tree of segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "runtime/bind/binding_record.h"
#include "runtime/bind/segment_entry.h"

namespace lissom {

/// How far binding has come in one graph: the model's, or one spliced into it.
struct Frame {
  struct Live {
    uint32_t operand = 0;  // its number
    uint32_t uses_left = 0;
  };

  const Graph* graph = nullptr;
  size_t next_node = 0;
  std::unordered_map<uint32_t, Live> live;  // by Edge::id
};

/// Where binding stopped because it had to see computed values, and all that it needs to go on.
struct Suspension {
  std::vector<Frame> frames;
  /// The operands that the frames refer to.
  SegmentEntry entry;
  /// Edges of the innermost frame whose elements steer what follows.
  std::vector<uint32_t> steering_edges;
  /// The numbers of the dynamic values whose types and shapes do.
  std::vector<uint32_t> pending_values;
};

/// A buffer whose address is known only when a run begins.
struct Slot {
  uint32_t buffer = 0;
  Storage storage = Storage::input;
  uint32_t index = 0;
  std::optional<uint32_t> updates_input;  // of an output: the input whose memory it may be
};

/// Steps that run without a decision between them. Most plans are one segment. Where shapes or branches
/// depend on computed values, a segment ends, and what the run then shows picks one of its children.
struct Segment {
  Segment(int threads, int64_t evaluation_limit) : list(threads, evaluation_limit) {}

  /// What runs for a step of the list: itself, or its counterpart in a routine.
  struct Current {
    const StepList& list;
    const Step& step;
    const uint32_t* numbers = nullptr;  // of a routine: the segment's for each of its buffers
  };
  Current current(const Step& step) const {
    if (!step.rebound_call) return {list, step};
    const BindingRecord::Call& call = record->calls[step.rebound_call - 1];
    const StepList& local = call.routine->list;
    return {local, local.steps[&step - &list.steps[call.first_step]], &record->numbers[call.first_number]};
  }

  /// What picked it: the inputs' types and shapes, or what its parent's suspension looked at.
  std::string key;
  uint64_t path = 0;        // a hash of the keys from the root
  bool stale = false;       // its key no longer picks it
  bool refittable = false;  // it has a record, and nothing suggests that its key will come again
  std::unique_ptr<BindingRecord> record;

  std::vector<std::unique_ptr<Node>> made_nodes;  // that steps point to
  StepList list;
  int64_t arena_bytes = 0;

  /// The address of each buffer. Those in the arena hold while it stays at `arena`.
  std::vector<std::byte*> bases;
  const std::byte* arena = nullptr;
  std::vector<Slot> slots;

  /// The last segment has the graph's outputs, and any other has a suspension.
  std::vector<Operand> outputs;
  std::unique_ptr<Suspension> suspension;
  std::vector<Operand> steering;  // the suspension's steering edges, contiguous, in this segment's buffers
  std::vector<std::unique_ptr<Segment>> children;

  size_t footprint = 0;              // roughly, its bytes
  uint64_t last_run = 0;             // never before a child's
  Segment* next_to_visit = nullptr;  // while the cache is being thinned
};

}  // namespace lissom
