#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <vector>

#include "base/function.h"
#include "lissom/device.h"
#include "lissom/options.h"
#include "lissom/placement.h"

namespace lissom {

/// The memory of a captured graph, which must stay allocated and be the same in each of its runs.
class BlockPool {
 public:
  /// A block of this size that no tensor holds any more, or else a new one.
  Value allocate(const Device& device, ElementType type, const Shape& shape);

 private:
  std::vector<Value> blocks_;
};

/// What providers do during one run. Steps find it through their thread.
class RunLog {
 public:
  /// `outputs` are those that the caller gave. A run that is being captured has a pool.
  RunLog(const RunOptions& options, std::span<const Value> outputs, size_t partition_count, BlockPool* pool);
  RunLog(const RunLog&) = delete;
  RunLog& operator=(const RunLog&) = delete;
  ~RunLog();

  static RunLog& current();

  /// Whether the work may be recorded rather than done, so that nothing can wait for it.
  bool is_captured() const { return pool_ != nullptr; }
  /// A tensor for a result.
  Value allocate(const Device& device, ElementType type, const Shape& shape);
  /// The value on a device, or on the host if that is null. A copy is recorded.
  Value move(const Value& value, const Device* device, std::string_view name);
  /// Runs a kernel or a compiled partition, unless the run has been cancelled.
  void dispatch(std::string_view provider, std::string_view op, std::string_view node,
                FunctionRef<void()> work);
  /// Surrounds a step of the plan, whose entry in a profile then gives way to what happened in it.
  /// Returns its seconds.
  double step(std::string_view label, FunctionRef<void()> work);
  void refine_profile();

  bool stays_on_device(size_t output) const { return stays_[output]; }

  std::vector<std::vector<Value>> targets;  // by partition: see OutputTargets
  std::vector<Placement::Part> parts;       // only their figures
  std::vector<Placement::Transfer> transfers;

 private:
  using Clock = std::chrono::steady_clock;
  struct StepDetail {
    std::string_view label;
    std::vector<StepProfile> entries;  // timed from the step's start
  };

  double in_step() const { return std::chrono::duration<double>(Clock::now() - step_start_).count(); }

  const RunOptions& options_;
  BlockPool* pool_;
  RunLog* outer_;  // a custom operator may run another session
  std::vector<bool> stays_;
  size_t first_entry_;
  Clock::time_point step_start_;
  std::vector<StepDetail> details_;
};

}  // namespace lissom
