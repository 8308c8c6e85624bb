// What binding a segment did, so that it can be redone for the nodes that a new shape reaches.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/schedule/linker.h"

namespace lissom {

struct BindingRecord {
  Dataflow dataflow;
  /// The operands that are the segment's outputs, or its data-dependent inputs.
  std::vector<uint32_t> exports;
  /// The segment's numbers for the operands and the buffers of its suspension's entry.
  std::vector<uint32_t> handed_operands, handed_buffers;

  /// A call whose routine may serve later calls of equal nodes.
  struct Prototype {
    uint32_t call;
    Routine routine;
  };
  std::vector<Prototype> prototypes;
  /// By call: its place among the prototypes, once rebinding has looked for one.
  std::vector<uint32_t> prototype_of;
};

}  // namespace lissom
