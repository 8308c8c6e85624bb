#include "session.h"

#include <atomic>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "convert.h"
#include "descriptions.h"
#include "format/onnx/reader.h"
#include "gil.h"
#include "lissom/lissom.h"
#include "ort/c_api/devices.h"
#include "ort/core/background.h"
#include "ort/core/config.h"
#include "providers.h"
#include "values/memory.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

unsigned long main_thread = 0;  // the only one in which Python handles signals

/// Runs Python's signal handlers, and leaves the exception of one that raises.
bool handler_raised() {
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

/// A session that runs on a dict of Python objects.
class Runner : public OrtSession {
 public:
  explicit Runner(OrtSession session) : OrtSession(std::move(session)) {
    size_t position = 0;
    for (const auto infos : {engine.inputs(), engine.overridable_inputs()}) {
      for (const ValueInfo& info : infos) input_positions_[to_str(info.name)] = position++;
    }
    position = 0;
    for (const ValueInfo& info : engine.outputs()) output_positions_[to_str(info.name)] = position++;
  }

  nb::list run(nb::handle names, nb::handle feeds, const OrtRunOptions* options) const {
    SmallVector<size_t, 64> wanted;
    if (!names.is_none()) {
      if (nb::isinstance<nb::str>(names))
        throw nb::type_error("output_names must be a list of names, or None");
      for (const nb::handle name : names) wanted.push_back(output_position(name));
    }
    ort::RunCall call(engine, options);
    execute(call, feeds);
    if (wanted.empty()) return list_of(call.outputs(), to_object);
    return list_of(wanted, [&](size_t position) { return to_object(call.outputs()[position]); });
  }

  nb::list profile(nb::handle feeds) const {
    std::vector<StepProfile> steps;
    ort::RunCall call(engine, nullptr);
    call.engine.profile = &steps;
    execute(call, feeds);
    return list_of(steps, [](const StepProfile& step) {
      return nb::make_tuple(to_str(step.op), nb::tuple(list_of(step.nodes, to_str)), to_str(step.shapes),
                            step.flops, step.start, step.seconds, step.bytes, step.weight_bytes, step.integer,
                            to_str(step.provider.empty() ? cpu_provider : step.provider),
                            step.parallel_seconds, step.tasks);
    });
  }

  /// Raises ONNX Runtime's ValueError if the feeds lack an input that the model needs.
  void require_inputs(const nb::dict& feeds) const {
    nb::list missing;
    for (const ValueInfo& info : engine.inputs()) {
      const nb::str name = to_str(info.name);
      if (info.type.kind != ValueKind::optional && !feeds.contains(name)) missing.append(name);
    }
    if (missing.empty()) return;
    const nb::str pattern("Required inputs ({}) are missing from input feed ({}).");
    PyErr_SetObject(PyExc_ValueError, pattern.format(missing, feeds.keys()).ptr());
    throw nb::python_error();
  }

 private:
  // A str caches its hash, so a dict finds it quicker than the session would; the session words the error.
  size_t input_position(nb::handle name) const {
    PyObject* found = PyDict_GetItem(input_positions_.ptr(), name.ptr());
    return found ? PyLong_AsSize_t(found) : engine.input_index(to_bytes(name));
  }
  size_t output_position(nb::handle name) const {
    PyObject* found = PyDict_GetItem(output_positions_.ptr(), name.ptr());
    return found ? PyLong_AsSize_t(found) : engine.output_index(to_bytes(name));
  }

  void execute(ort::RunCall& call, nb::handle mapping) const {
    const auto feeds = PyDict_CheckExact(mapping.ptr()) ? nb::borrow<nb::dict>(mapping)
                                                        : nb::borrow<nb::dict>(nb::dict().type()(mapping));
    std::vector<nb::object> borrowed;
    borrowed.reserve(feeds.size());
    try {
      for (const auto [name, object] : feeds) {
        if (object.is_none() && !input_positions_.contains(name)) continue;  // as in ONNX Runtime
        const size_t position = input_position(name);
        call.inputs()[position] = read_input(ort::input_at(engine, position), object, borrowed);
      }
      execute_without_gil(call);
    } catch (const Error&) {
      require_inputs(feeds);
      throw;
    }
  }

  nb::dict input_positions_;
  nb::dict output_positions_;
};

void construct(Runner* runner, const nb::bytes& model, bool is_path, const OrtSessionOptions& options) {
  const auto bytes = std::as_bytes(std::span(model.c_str(), model.size()));
  const char* path = is_path ? model.c_str() : nullptr;
  if (is_path && std::string_view(path).size() != bytes.size()) throw nb::value_error("embedded null byte");
  new (runner) Runner(without_gil([&] { return ort::create_session(path, bytes, options); }));
}

/// (memory, device) for each input that a run needs, or for each output.
nb::list describe_locations(const Runner& runner, bool of_inputs) {
  const Session& engine = runner.engine;
  nb::list described;
  for (size_t i = 0; i < (of_inputs ? engine.inputs() : engine.outputs()).size(); ++i) {
    const Location location = of_inputs ? engine.input_location(i) : engine.output_location(i);
    described.append(nb::make_tuple(describe_memory(ort::memory_at(location)),
                                    describe_device(ort::device_at(runner, location))));
  }
  return described;
}

/// Without compiling the model.
nb::dict read_metadata(const nb::bytes& model, bool is_path, const OrtSessionOptions& options) {
  const auto bytes = std::as_bytes(std::span(model.c_str(), model.size()));
  const Options engine = ort::with_entries_applied(options).engine;
  return describe_metadata(without_gil([&] {
    return (is_path ? read_onnx_file(model.c_str(), engine) : read_onnx_bytes(bytes, engine)).metadata;
  }));
}

/// Calls a Python function from a thread that Python has not started, and drops the reference to it.
void call_and_release(PyObject* function) {
  SleepIfUnwound guard;
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* result = PyObject_CallNoArgs(function);
  if (!result) PyErr_WriteUnraisable(function);
  Py_XDECREF(result);
  Py_DECREF(function);
  PyGILState_Release(state);
  guard.dismiss();
}

}  // namespace

const OrtSession& session_in(nb::handle object) { return nb::cast<const Runner&>(object); }

Value read_input(const ValueInfo& input, nb::handle object, std::vector<nb::object>& borrowed) {
  try {
    return to_value(object, input.type, borrowed);
  } catch (const Error& error) {
    throw Error(error.code(),
                "cannot read input '" + input.name + "' as " + to_string(input.type) + ": " + error.what());
  }
}

void execute_without_gil(ort::RunCall& call) {
  static const std::atomic<bool> never{false};
  if (!call.engine.cancel) call.engine.cancel = &never;
  if (PyThread_get_thread_ident() == main_thread) call.engine.interrupted = handler_raised;
  try {
    const GilReleased released;
    call.execute();
  } catch (const Error&) {
    if (PyErr_Occurred()) throw nb::python_error();
    throw;
  }
}

void define_session(nb::module_& module) {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));

  module.def("run_in_background", [](nb::handle function) {
    ort::run_in_background([job = function.ptr()] { call_and_release(job); });
    function.inc_ref();  // the job cannot start before this thread gives up the GIL
  });
  module.def("read_metadata", read_metadata);
  module.def("background_is_idle", ort::background_is_idle);

  nb::class_<Runner>(module, "Session")
      .def("__init__", construct, "model"_a, "is_path"_a, "options"_a)
      .def("end_trace", [](const Runner& runner) { return to_str(runner.engine.end_trace()); })
      .def("trace_start_time", [](const Runner& runner) { return runner.engine.trace_start_time(); })
      .def("inputs", [](const Runner& runner) { return list_of(runner.engine.inputs(), describe_value); })
      .def("overridable_inputs",
           [](const Runner& runner) { return list_of(runner.engine.overridable_inputs(), describe_value); })
      .def("outputs", [](const Runner& runner) { return list_of(runner.engine.outputs(), describe_value); })
      .def("metadata", [](const Runner& runner) { return describe_metadata(runner.engine.metadata()); })
      .def("operators", [](const Runner& runner) { return list_of(runner.engine.operators(), to_str); })
      .def("placement", [](const Runner& runner) { return describe_placement(runner.engine.placement()); })
      .def("locations", describe_locations, "of_inputs"_a)
      .def("trim", [](const Runner& runner) { runner.engine.trim(); })
      .def("has_providers", [](const Runner& runner) { return runner.providers != nullptr; })
      .def("synchronize", [](const Runner& runner) { without_gil([&] { runner.synchronize(); }); })
      .def("release_captured_graph",
           [](const Runner& runner, int id) {
             without_gil([&] { runner.engine.release_captured_graph(id); });
           })
      .def("set_dynamic_options",
           [](const Runner& runner, nb::handle pairs) {
             without_gil([&, options = to_texts(pairs)] { runner.set_dynamic_options(options); });
           })
      .def("require_inputs", &Runner::require_inputs)
      .def("run", &Runner::run, "names"_a.none(), "feeds"_a, "options"_a.none())
      .def("profile", &Runner::profile, "feeds"_a);
}

}  // namespace lissom::python
