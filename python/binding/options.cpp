#include "options.h"

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory/limit.h"
#include "base/memory/mapped_file.h"
#include "convert.h"
#include "environment.h"
#include "format/ort/adapter.h"
#include "lissom/extensions.h"
#include "ort/c_api/slots.h"
#include "ort/core/config.h"
#include "ort/core/run_options.h"
#include "ort/core/session.h"
#include "providers.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

void warn(std::string_view text) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("warnings").attr("warn")(to_str(text), "stacklevel"_a = 2);
}

/// The array's tensor, which keeps it alive.
Tensor shared_tensor(nb::handle array) {
  std::vector<nb::object> borrowed;
  Tensor tensor = to_value(array, {}, borrowed).tensor();
  if (tensor.owner() || tensor.size() == 0) return tensor;
  return Tensor::view(tensor.type(), tensor.shape(), tensor.data(), shared_object(borrowed.back()));
}

/// Those that are plain attributes of Python's class.
void set_attributes(OrtSessionOptions& options, int threads, bool own_threads, int optimization_level,
                    int log_level, nb::handle log_id, nb::handle optimized_model_path,
                    nb::handle trace_prefix, nb::handle memory_limit, bool copy_files) {
  options.engine.threads = threads;
  options.own_threads = own_threads;
  options.set_optimization_level(optimization_level);
  options.log_level = log_level;
  options.log_id = to_bytes(log_id);
  options.engine.optimized_model_path = to_bytes(optimized_model_path);
  options.engine.trace_prefix = trace_prefix.is_none() ? "" : ort::trace_prefix(to_bytes(trace_prefix));
  options.engine.memory_limit = parse_byte_count(to_bytes(memory_limit), "memory_limit");
  options.engine.copy_files = copy_files;
  if (!has_log_callback()) options.engine.on_warning = warn;
}

template <class AnyOptions>
void add_entry(AnyOptions& options, nb::handle key, nb::handle value) {
  ort::add_entry(options.config, to_bytes(key).c_str(), to_bytes(value).c_str());
}

template <class AnyOptions>
nb::object find_entry(const AnyOptions& options, nb::handle key) {
  const char* value = options.config.find(to_bytes(key).c_str());
  return value ? nb::object(to_str(value)) : nb::none();
}

void define_session_options(nb::module_& module) {
  using Self = OrtSessionOptions;
  nb::class_<Self>(module, "SessionOptions")
      .def(nb::init<>())
      .def("__copy__", [](const Self& self) { return self; })
      .def("__deepcopy__", [](const Self& self, nb::handle /*memo*/) { return self; })
      .def("set_attributes", set_attributes, "threads"_a, "own_threads"_a, "optimization_level"_a,
           "log_level"_a, "log_id"_a, "optimized_model_path"_a, "trace_prefix"_a.none(), "memory_limit"_a,
           "copy_files"_a)
      .def("add_entry", add_entry<Self>)
      .def("find_entry", find_entry<Self>)
      .def("add_dimension", [](Self& self, nb::handle name,
                               int64_t size) { self.engine.dimensions.emplace_back(to_bytes(name), size); })
      .def("add_denoted_dimension",
           [](Self& self, nb::handle denotation, int64_t size) {
             self.engine.denoted_dimensions.emplace_back(to_bytes(denotation), size);
           })
      .def("add_initializer",
           [](Self& self, nb::handle name, nb::handle array) {
             self.add_initializer(to_bytes(name), shared_tensor(array));
           })
      .def("add_external_initializer",
           [](Self& self, nb::handle name, nb::handle array) {
             self.add_external_initializer(to_bytes(name), shared_tensor(array));
           })
      .def("add_external_file",
           [](Self& self, nb::handle name, const nb::bytes& contents) {
             self.add_external_file(to_bytes(name),
                                    std::as_bytes(std::span(contents.c_str(), contents.size())));
           })
      .def("register_library",
           [](Self& self, nb::handle path) {
             ort::RegisterCustomOpsLibrary(&self, to_bytes(path).c_str(), nullptr);
           })
      .def("add_provider",
           [](Self& self, nb::handle fields) { self.providers.push_back(to_request(fields)); })
      .def(
          "set_policy",
          [](Self& self, int policy) { self.policy = static_cast<OrtExecutionProviderDevicePolicy>(policy); })
      .def("shows_warnings",
           [](const Self& self) { return ort::session_logger(self).shows(ORT_LOGGING_LEVEL_WARNING); });
}

nb::dict to_arrays(const NamedTensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[to_str(name)] = to_object(tensor);
  return arrays;
}

nb::dict adapter_tensors(const OrtRunOptions& options) {
  return options.adapter_tensors ? to_arrays(*options.adapter_tensors) : nb::dict();
}

/// (the adapter's version, the model's, the tensors)
nb::tuple describe_adapter(nb::handle path) {
  const AdapterFile file = decode_adapter(MappedFile::open(to_bytes(path))->bytes());
  return nb::make_tuple(file.adapter_version, file.model_version, to_arrays(file.tensors));
}

void write_adapter(nb::handle path, int32_t adapter_version, int32_t model_version, const nb::dict& arrays) {
  AdapterFile file = {adapter_version, model_version};
  for (const auto [name, array] : arrays) file.tensors.emplace_back(to_bytes(name), shared_tensor(array));
  save_adapter(file, to_bytes(path));
}

void define_run_options(nb::module_& module) {
  nb::class_<OrtLoraAdapter>(module, "Adapter").def("__init__", [](OrtLoraAdapter* memory, nb::handle path) {
    new (memory) OrtLoraAdapter{read_adapter(to_bytes(path))};
  });

  module.def("read_adapter", describe_adapter);
  module.def("write_adapter", write_adapter);

  using Self = OrtRunOptions;
  nb::class_<Self>(module, "RunOptions")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const Self& self) { return self.terminate.load(); },
          [](Self& self, bool terminate) { self.terminate = terminate; })
      .def_prop_rw(
          "logid", [](const Self& self) { return to_str(self.tag); },
          [](Self& self, nb::handle tag) { self.tag = to_bytes(tag); })
      .def_rw("log_severity_level", &Self::log_level)
      .def_rw("log_verbosity_level", &Self::verbosity)
      .def("_add_entry", add_entry<Self>)
      .def("_find_entry", find_entry<Self>)
      .def("_add_adapter", &Self::add_adapter)
      .def("_adapter_tensors", adapter_tensors);
}

}  // namespace

void define_options(nb::module_& module) {
  define_session_options(module);
  define_run_options(module);
}

}  // namespace lissom::python
