#pragma once

#include <mutex>

namespace lissom {

/// A mutex that a forked child never finds locked: a fork waits until no thread holds one. So a holder
/// must not wait for another thread, nor call the user's code.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace lissom
