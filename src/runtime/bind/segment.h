// A plan: the steps for one set of input shapes, as a tree of segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "runtime/bind/binding_record.h"
#include "runtime/bind/region.h"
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
  /// The data-dependent inputs: edges of the innermost frame whose elements decide a shape or a branch.
  std::vector<uint32_t> data_edges;
  /// The numbers of the dynamic values whose types and shapes decide what follows.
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
  /// What picked it: the inputs' types and shapes, or what its parent's suspension looked at.
  std::string key;
  uint64_t path = 0;        // a hash of the keys from the root
  bool stale = false;       // its key no longer picks it
  bool rebindable = false;  // it has a record, and nothing suggests that its key will come again
  std::unique_ptr<BindingRecord> record;

  Schedule schedule;
  /// By call: those that stand for several nodes, or with a record, that might.
  std::vector<std::pair<uint32_t, Region>> regions;

  /// The address of each buffer. Those in the arena hold while it stays at `arena`.
  std::vector<std::byte*> bases;
  /// The same for each of the schedule's `numbers`, so that a step finds its own by their local numbers.
  std::vector<std::byte*> addresses;
  std::optional<const std::byte*> arena;  // empty if neither list is current
  std::vector<Slot> slots;
  std::vector<uint32_t> slot_addresses;  // the places in `addresses` of the slots' buffers

  /// The last segment has the graph's outputs, and any other has a suspension.
  std::vector<Operand> outputs;
  std::unique_ptr<Suspension> suspension;
  std::vector<Operand> data_inputs;  // the suspension's, contiguous, in this segment's buffers
  std::vector<std::unique_ptr<Segment>> children;

  size_t footprint = 0;              // roughly, its bytes
  uint64_t last_run = 0;             // never before a child's
  Segment* next_to_visit = nullptr;  // while the cache is being thinned
};

}  // namespace lissom
