// What a step sees while it runs.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <string_view>

#include "base/threads/thread_pool.h"
#include "ops/core/operand.h"

namespace lissom {

class Graph;

class Run {
 public:
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  template <class T = std::byte>
  T* data(Ref ref) const {
    return reinterpret_cast<T*>(bases_[ref.buffer] + ref.offset);
  }
  template <class T = std::byte>
  T* data(const Operand& operand) const {
    return data<T>(operand.ref);
  }

  /// Runs tasks on up to `threads` threads (see Binding::threads_for), checking for cancellation between
  /// them. How work is split into tasks must not change its result, to the bit.
  void parallel_for(int threads, int64_t count, Task task) const;
  /// The same over contiguous ranges of [0, count), whose bounds are multiples of `grain`. A long step
  /// gets enough of them to be cancelled soon.
  void parallel_ranges(int threads, int64_t count, int64_t grain,
                       FunctionRef<void(int64_t begin, int64_t end, int worker)> task) const;
  /// Throws if the caller has cancelled the run.
  void check_cancelled() const;

  /// An operand from Binding::input as a Value. A tensor is borrowed, and valid during this step only.
  Value value(const Operand& operand) const;
  /// The same, but safe to keep or to return: a tensor is copied unless it already has an owner.
  Value owned_value(const Operand& operand) const;
  /// Gives a dynamic output its value, which must own its elements.
  virtual void set_value(Ref output, Value value) = 0;

  /// A copy of the text that lasts as long as the run's tensors, for storing in a string tensor.
  /// Call it from the step's own thread.
  virtual std::string_view keep_text(std::string_view text) = 0;

  /// Runs a subgraph of the step's node. `inputs` ends with the captures, and `outputs` is as for
  /// Session::run_into. Plans are reused while the inputs' shapes repeat.
  virtual void call(const Graph& graph, std::span<const Value> inputs, std::span<Value> outputs) = 0;

 protected:
  Run() = default;
  ~Run() = default;

  /// The value that is the whole of a buffer, if there is one.
  virtual const Value* held_value(uint32_t buffer) const = 0;

  std::byte* const* bases_ = nullptr;
  const std::atomic<bool>* cancel_ = nullptr;
  uint32_t slices_ = 0;  // of the current step
};

}  // namespace lissom
