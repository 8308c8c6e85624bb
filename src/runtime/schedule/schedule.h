// What a segment of a plan runs, and what a tile of an image runs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/core/routine/routine.h"

namespace lissom {

/// Calls of routines, one after another, over one table of buffers.
struct Schedule {
  struct Call {
    const Node* node = nullptr;               // null for a copy into row-major order
    std::shared_ptr<const RoutineBody> body;  // null if it has no steps
    uint32_t first_step = 0;
    uint32_t first_number = 0;
  };

  /// A step of a call, with all that running it takes, so that a run reads one list from start to end.
  struct FlatStep {
    FunctionRef<void(Run&)> body;
    uint32_t first_number;
    uint32_t slices;
    uint32_t call;
  };

  /// Adds a call. `parameters` are the schedule's numbers for the routine's buffers before its own, which
  /// are added here.
  void append(const Node* node, const Routine& routine, std::span<const uint32_t> parameters);
  /// Makes a call run the steps of another routine with as many steps and buffers.
  void replace_body(uint32_t call, const Routine& routine);
  /// Makes the buffer live to the end of the steps so far, and beyond.
  void keep_alive(uint32_t buffer);
  /// Places the arena's buffers that have no offset yet.
  void plan_memory();

  std::vector<Buffer> buffers;  // number 0 is null
  std::vector<Call> calls;
  /// For each call, the schedule's numbers for its local ones. A run keeps a list of addresses beside it.
  std::vector<uint32_t> numbers;
  std::vector<FlatStep> steps;
  uint32_t dynamic_count = 0;
  int64_t arena_bytes = 0;
};

}  // namespace lissom
