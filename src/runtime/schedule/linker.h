// Binding nodes one by one, and linking their routines into a schedule.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "ops/core/routine/builder.h"
#include "runtime/schedule/schedule.h"

namespace lissom {

/// The operands of a schedule, and if it is recorded, how each call has used them.
struct Dataflow {
  struct CallSite {
    uint32_t first_argument = 0;
    uint32_t argument_count = 0;
    uint32_t first_result = 0;  // among the operands
    uint64_t structure = 0;     // see structure_of
  };

  std::span<const uint32_t> arguments_of(const CallSite& site) const {
    return std::span(arguments).subspan(site.first_argument, site.argument_count);
  }

  std::vector<Operand> operands;  // number 0 stands for an omitted input
  std::vector<CallSite> sites;    // by call
  std::vector<uint32_t> arguments;
};

/// A hash of all that lifetimes depend on: how many steps and which buffers a routine has, and where its
/// results lie. One routine can replace another of the same structure.
uint64_t structure_of(const Routine& routine);

/// It refers to operands by their numbers in the dataflow.
class Linker {
 public:
  /// The schedule and the dataflow must hold what the first call may read. Unless calls are recorded, only
  /// those with steps stay in the schedule.
  Linker(Schedule& schedule, Dataflow& dataflow, int threads, bool records_calls);

  const Operand& operand(uint32_t number) const { return dataflow_.operands[number]; }
  uint32_t add(Operand operand);
  uint32_t add_constant(Value value);

  /// Binds a node, or without one a row-major copy of the argument, and leaves the schedule as it is. The
  /// routine is valid until the next binding.
  Routine& bind(const Node* node, std::span<const uint32_t> arguments);

  struct Linked {
    const Routine& routine;
    uint32_t first_result;
  };
  /// Binds the node, and appends the call unless the routine demands elements.
  Linked call(const Node& node, std::span<const uint32_t> inputs);
  uint32_t copy(uint32_t operand);
  /// Makes the step that computes a tensor write it to the schedule's output `index`, or else adds a copy.
  /// Returns the operand that lies there.
  uint32_t place_in_output(uint32_t operand, uint32_t index);

 private:
  Linked link(const Node* node, std::span<const uint32_t> arguments);

  Schedule& schedule_;
  Dataflow& dataflow_;
  RoutineBuilder builder_;
  bool records_calls_;
  size_t first_own_buffer_;  // those before it were given
  std::unordered_map<const Edge*, uint32_t> alias_targets_;

  // The two numberings of the current routine's parameters.
  std::vector<uint32_t> parameters_;
  std::vector<uint32_t> local_numbers_;  // by buffer; only entries that `parameters_` confirms are current
};

}  // namespace lissom
