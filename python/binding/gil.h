// Letting other Python threads run.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace lissom::python {

/// Releases the GIL while it lives.
///
/// Before 3.14, Python ends a daemon thread that wants the GIL back during shutdown by unwinding its stack,
/// which would abort the process from a destructor. Here such a thread sleeps until the process ends.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() { restore(state_); }

 private:
  struct Sleeper {
    bool sleeps = true;
    ~Sleeper() {
      while (sleeps) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  };

  [[gnu::noinline]] static void restore(PyThreadState* state) {
    Sleeper unless_restored;
    PyEval_RestoreThread(state);
    unless_restored.sleeps = false;
  }

  PyThreadState* state_;
};

}  // namespace lissom::python
