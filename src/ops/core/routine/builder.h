// Binding one node into a routine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/core/routine/routine.h"

namespace lissom {

/// For each routine, call `start`, give the arguments, and then call `bind` or `copy_argument`.
class RoutineBuilder {
 public:
  /// A node whose inputs are all constants is evaluated at once, unless that takes more than
  /// `evaluation_limit` bytes, or long for so many, or the builder has already made a thousand times as much.
  RoutineBuilder(int thread_count, int64_t evaluation_limit);
  ~RoutineBuilder();

  void start();
  /// Returns the local number of a buffer that arguments lie in.
  uint32_t add_parameter(const Buffer& outer);
  /// Its buffer's number must be local.
  Operand& add_argument(const Operand& argument) { return routine_.arguments.emplace_back(argument); }
  Operand add_constant(Value value);

  /// The routine is valid until the next `start`, and may be moved from. Errors name the node, as the
  /// model does.
  Routine& bind(const Node& node);
  /// A routine whose result is a row-major copy of its argument.
  Routine& copy_argument();

 private:
  friend class Binding;

  /// What a node, or a node that it calls, binds to. The members are as in Routine.
  struct Outcome {
    std::vector<Operand> results;
    SmallVector<uint32_t, 4> demanded;
    const Graph* spliced = nullptr;
  };

  Ref add_buffer(Buffer buffer);
  Operand add_temporary(ElementType type, Shape shape, std::span<const int64_t> order = {});
  bool is_constant(const Operand& operand) const {
    return routine_.buffers[operand.ref.buffer].storage == Storage::constant;
  }
  int threads_for(double nanoseconds);
  /// Emits the step that copies between operands of one type and shape.
  void copy(const Operand& target, const Operand& source);

  Outcome bind_nested(const Node& node, std::span<const Operand> inputs);
  /// Also binds whatever is spliced in.
  std::vector<Operand> bind_whole(const Node& node, std::span<const Operand> inputs);
  /// If the inputs are constants, runs the steps from `first_step` now, and makes the buffers from
  /// `first_buffer` constants too.
  bool evaluate(size_t first_step, size_t first_buffer, std::span<const Operand> inputs,
                std::span<Operand> results);
  void discard_steps_from(size_t first_step);
  void make_strings_own_their_text();
  Routine& complete();

  int threads_;
  int64_t evaluation_limit_;
  int64_t evaluated_bytes_ = 0;
  std::vector<std::byte*> constant_bases_;

  // Of the current routine.
  Routine routine_;
  RoutineBody body_;
  Operand alias_target_;
  double nanoseconds_ = 0;  // what threads_for has been told
};

}  // namespace lissom
