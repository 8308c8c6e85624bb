// A make-believe accelerator, with what makes real ones hard: memory that the CPU cannot address, and work
// that happens later. It stands where a vendor's driver would.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace example {

/// Queued work holds its buffers, so one may be freed while it is still in use.
using Buffer = std::shared_ptr<std::vector<float>>;
using Task = std::function<void()>;

/// Work that was captured instead of queued, and the buffers that it uses.
struct Graph {
  std::vector<Task> tasks;
  std::map<const void*, Buffer> buffers;
};

/// The graph that this thread is capturing. As with CUDA, the thread may then neither allocate nor wait.
inline thread_local Graph* capturing = nullptr;

/// Its addresses are small numbers, so a host that reads one crashes, and one that adds an offset is caught.
class Memory {
 public:
  void* allocate(size_t bytes) {
    if (capturing) return nullptr;
    const std::lock_guard lock(mutex_);
    uintptr_t handle = 64;
    while (buffers_.contains(handle)) handle += 64;
    buffers_[handle] =
        std::make_shared<std::vector<float>>((bytes + 3) / 4, std::numeric_limits<float>::quiet_NaN());
    ++allocation_count;
    return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
  }

  void free(const void* handle) {
    const std::lock_guard lock(mutex_);
    buffers_.erase(reinterpret_cast<uintptr_t>(handle));
  }

  Buffer at(const void* handle) {
    if (!handle) return std::make_shared<std::vector<float>>();  // of an empty tensor
    const std::lock_guard lock(mutex_);
    const auto found = buffers_.find(reinterpret_cast<uintptr_t>(handle));
    if (found == buffers_.end()) throw std::runtime_error("this is no buffer of the device's");
    if (capturing) capturing->buffers[handle] = found->second;
    return found->second;
  }

  size_t buffer_count() {
    const std::lock_guard lock(mutex_);
    return buffers_.size();
  }

  std::atomic<size_t> allocation_count = 0;
  std::atomic<size_t> copied_bytes = 0;  // to, from and within the device

 private:
  std::mutex mutex_;
  std::map<uintptr_t, Buffer> buffers_;
};

inline Memory& memory() {
  static Memory& device = *new Memory;  // tensors may be freed at exit
  return device;
}

/// Runs tasks in order, and as late as a real device may: only when someone waits for them. A host that
/// leaves out a wait therefore gets a wrong answer every time. A failure shows at the wait.
class Queue {
 public:
  explicit Queue(std::chrono::microseconds latency = {}) : latency_(latency) {
    const std::lock_guard lock(all().mutex);
    all().queues.insert(this);
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    const std::lock_guard lock(all().mutex);
    all().queues.erase(this);
  }

  void submit(Task task) {
    if (capturing) return capturing->tasks.push_back(std::move(task));
    const std::lock_guard lock(all().mutex);
    tasks_.push_back(std::move(task));
  }

  /// The point after all that has been submitted so far.
  size_t end() const {
    const std::lock_guard lock(all().mutex);
    return done_ + tasks_.size();
  }

  void wait_until(size_t point) {
    if (capturing) throw std::runtime_error("nothing can be waited for while a graph is captured");
    const std::lock_guard lock(all().mutex);
    while (done_ < point) {
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      ++done_;
      std::this_thread::sleep_for(latency_);
      task();
    }
  }

  static void wait_for_all() {
    const std::lock_guard lock(all().mutex);
    for (Queue* queue : all().queues) queue->wait_until(queue->end());
  }

 private:
  struct Device {
    std::recursive_mutex mutex;  // a task may wait for another queue
    std::set<Queue*> queues;
  };

  static Device& all() {
    static Device& device = *new Device;
    return device;
  }

  std::chrono::microseconds latency_;
  std::deque<Task> tasks_;
  size_t done_ = 0;
};

/// A graph refers to its buffers by their addresses, so they must all still be allocated.
inline void replay(const Graph& graph) {
  for (const auto& [handle, buffer] : graph.buffers) {
    if (memory().at(handle) != buffer) throw std::runtime_error("a buffer of the graph has been freed");
  }
  for (const Task& task : graph.tasks) task();
}

}  // namespace example
