// Timing a kernel beside the peak that limits it.
#pragma once

#include <benchmark/benchmark.h>

#include <cstddef>
#include <memory>

#include "base/function.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/plan.h"

namespace lissom {

enum class Peak {
  fma,     // operations in f32
  dot,     // operations on bytes
  memory,  // bytes read from beyond the caches
  copy,    // bytes read and written in the second cache
};

/// Each iteration runs the kernel, which does `work` in the peak's unit, and then a burst of the peak's loop.
/// So both meet the same clock and the same neighbours. The counters compare the best of each.
void measure(benchmark::State& state, Peak peak, double work, FunctionRef<void()> kernel);

/// Aligned memory.
class Memory {
 public:
  /// Of random bytes.
  explicit Memory(int64_t bytes);
  /// Random floats from -1 to 1.
  static Memory of_floats(int64_t count);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(owner_.get());
  }

 private:
  std::shared_ptr<void> owner_;
};

/// Copies of some weights, too many for any cache.
class ColdWeights {
 public:
  ColdWeights(const Memory& weights, int64_t bytes);
  /// The copy that has rested longest.
  const std::byte* next();

 private:
  int64_t bytes_, at_ = 0;
};

/// A GEMM on one thread, with its working memory.
class GemmRunner {
 public:
  GemmRunner(const MicroKernel& kernel, const GemmShape& shape)
      : plan_(kernel, shape, 1), shared_(plan_.shared_bytes()), scratch_(plan_.scratch_bytes()) {}
  void run(GemmData data) const;

 private:
  GemmPlan plan_;
  Memory shared_, scratch_;
};

/// Adds the benchmarks of microkernels.cpp.
void register_microkernels();

/// Measures all tasks of a depthwise kernel, of attention or their like, on one thread.
template <class Plan, class Data>
void measure_tasks(benchmark::State& state, Peak peak, double work, const Plan& plan, const Data& data) {
  const Memory scratch(plan.scratch_bytes());
  measure(state, peak, work, [&] { plan.run(data, 0, plan.task_count(), scratch.data()); });
}

/// A square filter over a square, dense, channels-last image, padded to keep its size at a stride of 1.
struct Image {
  /// From the benchmark's first arguments: the side, the channels, the kernel and the stride.
  explicit Image(const benchmark::State& state);

  int64_t inputs() const { return strides[0]; }
  int64_t pixels() const { return window[1].output * window[2].output; }
  int64_t taps() const { return window[1].kernel * window[2].kernel; }
  GridVector grid() const { return {1, 1, window[1].output, window[2].output}; }

  int64_t channels;
  GridWindow window;
  GridVector strides;
};

}  // namespace lissom
