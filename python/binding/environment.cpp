#include "environment.h"

#include <atomic>
#include <utility>

#include "base/random_seed.h"
#include "convert.h"
#include "ort/core/environment.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

std::atomic<PyObject*> log_callback = nullptr;  // changed, and called, only under the GIL

/// False if the message is left for standard error. A thread that Python does not know must not wait for the
/// GIL, whose holder may be waiting for it.
bool call_back(OrtLoggingLevel severity, const char* category, const char* id, const char* location,
               const char* message) {
  thread_local bool is_inside = false;
  if (!log_callback || is_inside || !PyGILState_GetThisThreadState()) return false;
  const nb::gil_scoped_acquire gil;
  const nb::object callback = nb::borrow(log_callback.load());
  if (!callback.is_valid()) return false;
  const nb::error_scope pending;
  is_inside = true;
  bool delivered = true;
  try {
    callback(static_cast<int>(severity), to_str(category), to_str(id), to_str(location), to_str(message));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(callback);
    delivered = false;
  }
  is_inside = false;
  return delivered;
}

void deliver_message(void* /*state*/, OrtLoggingLevel severity, const char* category, const char* id,
                     const char* location, const char* message) {
  if (!call_back(severity, category, id, location, message))
    OrtLogger{.level = severity}.log(severity, message, location);
}

void set_log_callback(nb::handle callback) {
  Py_XDECREF(log_callback.exchange(callback.is_none() ? nullptr : callback.inc_ref().ptr()));
}

void set_shared_threads(int threads) {
  ort::Defaults defaults = ort::environment_defaults();
  defaults.threads = threads;
  ort::set_environment_defaults(std::move(defaults));
}

}  // namespace

bool has_log_callback() { return log_callback != nullptr; }

void define_environment(nb::module_& module) {
  // From the start, so that a callback also hears the providers of sessions that are older than it.
  ort::Defaults defaults = ort::environment_defaults();
  defaults.logger.function = deliver_message;
  ort::set_environment_defaults(std::move(defaults));

  module.def("set_default_log_level", ort::set_default_log_level);
  module.def("set_log_callback", set_log_callback, "callback"_a.none());
  module.def("set_shared_threads", set_shared_threads);
  module.def("set_random_seed", set_random_seed);
}

}  // namespace lissom::python
