// lissom._engine: the C++ API as Python sees it. The package gives it ONNX Runtime's shape.

#include <nanobind/nanobind.h>

#include "convert.h"
#include "declarations.h"
#include "descriptions.h"
#include "gil.h"
#include "insight.h"
#include "lissom/lissom.h"
#include "options.h"
#include "ort/core/config.h"
#include "providers.h"
#include "simplify.h"
#include "slim.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

struct RunControl {
  std::atomic<bool> terminate{false};
  NamedTexts entries;
};

unsigned long main_thread = 0;  // the only one in which Python handles signals

/// Runs Python's signal handlers, and leaves the exception of one that raises.
bool handler_raised() {
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

/// What a run reads of a RunControl, which other threads may change meanwhile.
struct RunSettings {
  explicit RunSettings(const RunControl* control) : entries(control ? control->entries : NamedTexts()) {
    static const std::atomic<bool> never{false};
    options.cancel = control ? &control->terminate : &never;
    if (PyThread_get_thread_ident() == main_thread) options.interrupted = handler_raised;
    options.provider_settings = &entries;
  }

  NamedTexts entries;
  RunOptions options;
};

/// The exception of lissom.errors that has the error's code.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    const nb::object exception =
        nb::module_::import_("lissom.errors")
            .attr("_from_engine")(static_cast<int>(error.code()), nb::bytes(text.data(), text.size()));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

/// A session that runs on a dict of Python objects.
class Runner {
 public:
  explicit Runner(const Session& session) : session_(session) {
    for (const auto infos : {session_.inputs(), session_.overridable_inputs()}) {
      for (const ValueInfo& info : infos) {
        input_positions_[to_str(info.name)] = inputs_.size();
        inputs_.push_back(&info);
      }
    }
    size_t position = 0;
    for (const ValueInfo& info : session_.outputs()) output_positions_[to_str(info.name)] = position++;
  }

  const Session& session() const { return session_; }

  nb::list run(nb::handle names, nb::handle feeds, const RunControl* control) const {
    SmallVector<size_t, 64> wanted;
    if (!names.is_none()) {
      if (nb::isinstance<nb::str>(names))
        throw nb::type_error("output_names must be a list of names, or None");
      for (const nb::handle name : names) wanted.push_back(output_position(name));
    }
    const std::vector<Value> outputs = execute(feeds, RunSettings(control).options);
    if (wanted.empty()) return list_of(outputs, to_object);
    return list_of(wanted, [&](size_t position) { return to_object(outputs[position]); });
  }

  /// Writes some outputs to the arrays or DeviceTensors in `buffers`, and returns all, with None for those.
  /// For a Memory there, the output is a new tensor in it.
  nb::list run_into(nb::handle feeds, const nb::dict& buffers, const RunControl* control) const {
    std::vector<Value> outputs(session_.outputs().size());
    std::vector<const Device*> devices;
    for (const auto [name, buffer] : buffers) {
      const size_t position = output_position(name);
      if (nb::isinstance<Memory>(buffer)) {
        devices.resize(outputs.size());
        devices[position] = nb::cast<const Memory&>(buffer).device.get();
      } else if (nb::isinstance<DeviceTensor>(buffer)) {
        outputs[position] = nb::cast<const DeviceTensor&>(buffer).value;
      } else {
        outputs[position] = to_buffer(buffer);
      }
    }
    RunSettings settings(control);
    settings.options.output_devices = devices;
    outputs = execute(feeds, settings.options, std::move(outputs));
    for (const auto [name, buffer] : buffers) {
      if (!nb::isinstance<Memory>(buffer)) outputs[output_position(name)] = {};
    }
    return list_of(outputs, to_object);
  }

  nb::list profile(nb::handle feeds) const {
    std::vector<StepProfile> steps;
    RunSettings settings(nullptr);
    settings.options.profile = &steps;
    execute(feeds, settings.options);
    return list_of(steps, [](const StepProfile& step) {
      return nb::make_tuple(to_str(step.op), nb::tuple(list_of(step.nodes, to_str)), to_str(step.shapes),
                            step.flops, step.start, step.seconds, step.bytes, step.weight_bytes, step.integer,
                            to_str(step.provider.empty() ? cpu_provider : step.provider),
                            step.parallel_seconds, step.tasks);
    });
  }

  // A str caches its hash, so a dict finds it quicker than the session would; the session words the error.
  size_t input_position(nb::handle name) const {
    PyObject* found = PyDict_GetItem(input_positions_.ptr(), name.ptr());
    return found ? PyLong_AsSize_t(found) : session_.input_index(to_bytes(name));
  }
  size_t output_position(nb::handle name) const {
    PyObject* found = PyDict_GetItem(output_positions_.ptr(), name.ptr());
    return found ? PyLong_AsSize_t(found) : session_.output_index(to_bytes(name));
  }

 private:
  /// Raises ONNX Runtime's ValueError if the feeds lack an input that the model needs.
  void require_inputs(const nb::dict& feeds) const {
    nb::list missing;
    for (const ValueInfo& info : session_.inputs()) {
      const nb::str name = to_str(info.name);
      if (info.type.kind != ValueKind::optional && !feeds.contains(name)) missing.append(name);
    }
    if (missing.empty()) return;
    const nb::str pattern("Required inputs ({}) are missing from input feed ({}).");
    PyErr_SetObject(PyExc_ValueError, pattern.format(missing, feeds.keys()).ptr());
    throw nb::python_error();
  }

  std::vector<Value> execute(nb::handle mapping, const RunOptions& options,
                             std::vector<Value> outputs = {}) const {
    const auto feeds = PyDict_CheckExact(mapping.ptr()) ? nb::borrow<nb::dict>(mapping)
                                                        : nb::borrow<nb::dict>(nb::dict().type()(mapping));
    std::vector<nb::object> borrowed;
    borrowed.reserve(feeds.size());
    std::vector<Value> inputs(inputs_.size());
    outputs.resize(session_.outputs().size());
    try {
      for (const auto [name, object] : feeds) {
        const size_t position = input_position(name);
        inputs[position] = read_input(*inputs_[position], object, borrowed);
      }
      const bool shrinks = ort::asks_for_shrinkage(*options.provider_settings);
      const GilReleased released;
      session_.run_into(inputs, outputs, options);
      if (shrinks) session_.trim();
    } catch (const Error&) {
      if (PyErr_Occurred()) throw nb::python_error();
      require_inputs(feeds);
      throw;
    }
    return outputs;
  }

  static Value read_input(const ValueInfo& info, nb::handle object, std::vector<nb::object>& borrowed) {
    try {
      return to_value(object, info.type, borrowed);
    } catch (const Error& error) {
      throw Error(error.code(),
                  "cannot read input '" + info.name + "' as " + to_string(info.type) + ": " + error.what());
    }
  }

  Session session_;
  std::vector<const ValueInfo*> inputs_;
  nb::dict input_positions_;
  nb::dict output_positions_;
};

Session load(const nb::bytes& model, bool is_path, const Options& options) {
  const std::string_view content(model.c_str(), model.size());
  const GilReleased released;
  return is_path ? Session(std::string(content), options)
                 : Session(std::as_bytes(std::span(content)), options);
}

void construct(Runner* runner, const nb::bytes& model, bool is_path, const Options& options) {
  new (runner) Runner(load(model, is_path, options));
}

}  // namespace
}  // namespace lissom::python

NB_MODULE(_engine, module) {
  using namespace lissom;
  using namespace lissom::python;

  import_numpy();
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // a daemon thread may hold a session at exit

  module.def("version", [] { return to_str(version()); });
  module.def(
      "instruction_set", [] { return to_str(instruction_set()); },
      "The instruction set whose kernels run: portable, avx2, avxvnni, avx512, avx512vnni, neon or dotprod.");
  module.def("default_thread_count", default_thread_count,
             "The threads that a session uses unless told otherwise.");
  module.def("allocated_bytes", allocated_bytes,
             "The bytes now held in outputs, arenas and packed weights, over all sessions.");

  define_declarations(module);
  define_options(module);
  define_insight(module);
  define_providers(module);
  define_slim(module);
  define_simplify(module);

  nb::class_<RunControl>(module, "RunControl")
      .def(nb::init<>())
      .def("_set_entries",
           [](RunControl& control, nb::handle entries) { control.entries = to_texts(entries); })
      .def_prop_rw(
          "terminate", [](const RunControl& control) { return control.terminate.load(); },
          [](RunControl& control, bool terminate) { control.terminate = terminate; });

  nb::class_<Runner>(module, "Session")
      .def("__init__", construct, "model"_a, "is_path"_a, "options"_a)
      .def("end_trace", [](const Runner& runner) { return to_str(runner.session().end_trace()); })
      .def("trace_start_time", [](const Runner& runner) { return runner.session().trace_start_time(); })
      .def("inputs", [](const Runner& runner) { return list_of(runner.session().inputs(), describe_value); })
      .def(
          "overridable_inputs",
          [](const Runner& runner) { return list_of(runner.session().overridable_inputs(), describe_value); })
      .def("outputs",
           [](const Runner& runner) { return list_of(runner.session().outputs(), describe_value); })
      .def("metadata", [](const Runner& runner) { return describe_metadata(runner.session().metadata()); })
      .def("operators", [](const Runner& runner) { return list_of(runner.session().operators(), to_str); })
      .def("placement", [](const Runner& runner) { return describe_placement(runner.session().placement()); })
      .def("trim", [](const Runner& runner) { runner.session().trim(); })
      .def("run", &Runner::run, "names"_a.none(), "feeds"_a, "control"_a.none())
      .def("run_into", &Runner::run_into, "feeds"_a, "buffers"_a, "control"_a.none())
      .def("input_index", &Runner::input_position)
      .def("output_index", &Runner::output_position)
      .def("profile", &Runner::profile, "feeds"_a);
}
