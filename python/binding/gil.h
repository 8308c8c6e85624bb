// Letting other Python threads run.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace lissom::python {

/// Before 3.14, Python ends a thread that wants the GIL during shutdown by unwinding its stack, which would
/// abort the process from a destructor. With this on its stack, such a thread sleeps until the process ends.
class SleepIfUnwound {
 public:
  SleepIfUnwound() = default;
  SleepIfUnwound(const SleepIfUnwound&) = delete;
  SleepIfUnwound& operator=(const SleepIfUnwound&) = delete;
  ~SleepIfUnwound() {
    while (sleeps_) std::this_thread::sleep_for(std::chrono::hours(1));
  }

  void dismiss() { sleeps_ = false; }

 private:
  bool sleeps_ = true;
};

/// Releases the GIL while it lives.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() { restore(state_); }

 private:
  [[gnu::noinline]] static void restore(PyThreadState* state) {
    SleepIfUnwound guard;
    PyEval_RestoreThread(state);
    guard.dismiss();
  }

  PyThreadState* state_;
};

template <class Work>
auto without_gil(const Work& work) {
  const GilReleased released;
  return work();
}

}  // namespace lissom::python
