#include "ops/core/run.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/check.h"
#include "base/threads/polling.h"

namespace lissom {

void Run::check_cancelled() const {
  if (cancel_ && (cancel_->load(std::memory_order_relaxed) || Polling::poll()))
    fail(ErrorCode::fail, "the run was cancelled");
}

void Run::parallel_for(int threads, int64_t count, Task task) const {
  if (!cancel_) return lissom::parallel_for(threads, count, task);
  lissom::parallel_for(threads, count, [&](int64_t index, int worker) {
    check_cancelled();
    task(index, worker);
  });
}

void Run::parallel_ranges(int threads, int64_t count, int64_t grain,
                          FunctionRef<void(int64_t, int64_t, int)> task) const {
  if (count <= 0) return;
  const int64_t slices = cancel_ ? slices_ : 0;
  if (threads <= 1 && slices <= 1) return task(0, count, 0);
  constexpr int64_t ranges_per_thread = 4;  // so that a thread that is late can be helped
  const int64_t grains = ceil_div(count, grain);
  const int64_t ranges = std::min(grains, std::max(threads * ranges_per_thread, slices));
  const auto bound = [&](int64_t range) {
    return std::min(count, (grains / ranges * range + grains % ranges * range / ranges) * grain);
  };
  parallel_for(threads, ranges,
               [&](int64_t range, int worker) { task(bound(range), bound(range + 1), worker); });
}

Value Run::value(const Operand& operand) const {
  if (operand.kind == ValueKind::tensor) return Tensor::view(operand.type, operand.shape, data(operand));
  return operand ? *held_value(operand.ref.buffer) : Value();
}

Value Run::owned_value(const Operand& operand) const {
  if (operand.kind != ValueKind::tensor) return value(operand);
  const Value* held = held_value(operand.ref.buffer);
  // The text of strings may belong to the run rather than to the tensor.
  if (!held || !held->tensor().owner() || operand.type == ElementType::string) return value(operand).clone();
  return Tensor::view(operand.type, operand.shape, data(operand), held->tensor().owner());
}

}  // namespace lissom
