// What binding a segment did, node by node, so that it can be redone for the nodes that a new shape reaches.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/core/steps/step_list.h"

namespace lissom {

/// One node, bound alone. Its buffers have local numbers: null, those of its arguments, and then its own.
/// Equal nodes with equal arguments, such as the layers of a decoder, can therefore share one.
struct Routine {
  explicit Routine(StepList steps) : list(std::move(steps)) {}

  StepList list;
  std::vector<Operand> arguments;
  std::vector<Operand> results;
  uint32_t first_own_buffer = 0;
  uint64_t structure = 0;
};

struct BindingRecord {
  /// Of a call. Numbering their buffers takes quadratic time.
  static constexpr size_t most_arguments = 256;

  struct Argument {
    uint32_t operand;
    uint32_t local_buffer;
  };

  /// The binding of one node.
  struct Call {
    static constexpr uint32_t unknown = UINT32_MAX;

    const Node* node = nullptr;  // null for the copy that makes an operand contiguous
    uint32_t first_argument = 0;
    uint32_t argument_count = 0;
    uint32_t first_result = 0;  // among the operands
    uint32_t first_step = 0;
    uint32_t first_number = 0;
    uint32_t model = unknown;  // an earlier call of an equal node, or else this one
    uint64_t structure = 0;
    std::shared_ptr<const Routine> routine;  // once it has been bound again
  };

  /// Notes the call that has just added the list's steps and buffers from `first_step` and `first_buffer`.
  /// Its results must be the next operands.
  void add(const Node* node, std::span<const uint32_t> argument_operands, const StepList& list,
           size_t first_step, size_t first_buffer, const Bound& bound);

  /// Every operand of the segment, starting with its entry's.
  std::vector<Operand> operands;
  std::vector<Call> calls;
  std::vector<Argument> arguments;
  /// For each call, the segment's numbers for its local ones.
  std::vector<uint32_t> numbers;
  /// The operands that are the segment's outputs, or its steering values.
  std::vector<uint32_t> exports;
  /// The segment's numbers for the operands and the buffers of its suspension's entry.
  std::vector<uint32_t> handed_operands, handed_buffers;
  /// The latest calls that are their own models.
  std::vector<uint32_t> models;
};

/// Binds a node, or without one a contiguous copy of the argument.
Bound bind_call(StepList& list, const Node* node, std::span<const Operand> arguments);

/// A hash of all that lifetimes and slots depend on: how many steps and which buffers a call has made, and
/// where its results lie. `numbers` gives the list's number for each local one.
uint64_t structure_of(const StepList& list, size_t first_step, std::span<const uint32_t> numbers,
                      size_t first_own, const Bound& bound);

}  // namespace lissom
