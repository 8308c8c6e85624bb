// A make-believe accelerator, with what makes real ones hard: memory that the CPU cannot address, and work
// that happens later. It stands where a vendor's driver would.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace example {

/// Queued work holds its buffers, so one may be freed while it is still in use.
using Buffer = std::shared_ptr<std::vector<float>>;

/// Its addresses are small numbers, so a host that reads one crashes, and one that adds an offset is caught.
class Memory {
 public:
  void* allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    uintptr_t handle = 64;
    while (buffers_.contains(handle)) handle += 64;
    buffers_[handle] =
        std::make_shared<std::vector<float>>((bytes + 3) / 4, std::numeric_limits<float>::quiet_NaN());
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
    return found->second;
  }

  /// Stands for another library's work on the device, which is done only once someone waits for it.
  void fill_later(const void* handle, float value) {
    Buffer buffer = at(handle);
    const std::lock_guard lock(mutex_);
    fills_.emplace_back(std::move(buffer), value);
  }

  void settle() {
    const std::lock_guard lock(mutex_);
    for (const auto& [buffer, value] : std::exchange(fills_, {})) buffer->assign(buffer->size(), value);
  }

  size_t buffer_count() {
    const std::lock_guard lock(mutex_);
    return buffers_.size();
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, Buffer> buffers_;
  std::vector<std::pair<Buffer, float>> fills_;
};

inline Memory& memory() {
  static Memory& device = *new Memory;  // tensors may be freed at exit
  return device;
}

/// Runs tasks in order on a thread of its own. A failure shows at the next wait.
class Queue {
 public:
  explicit Queue(std::chrono::microseconds latency) : latency_(latency), worker_([this] { work(); }) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    submit(nullptr);
    worker_.join();
  }

  void submit(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return tasks_.empty(); });
    if (!fault_.empty()) throw std::runtime_error(std::exchange(fault_, {}));
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return !tasks_.empty(); });
      const std::function<void()> task = tasks_.front();
      if (!task) return;
      lock.unlock();
      std::string fault;
      try {
        std::this_thread::sleep_for(latency_);
        task();
      } catch (const std::exception& error) {
        fault = error.what();
      }
      lock.lock();
      if (fault_.empty()) fault_ = fault;
      tasks_.pop_front();
      changed_.notify_all();
    }
  }

  std::chrono::microseconds latency_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::string fault_;
  std::thread worker_;
};

}  // namespace example
