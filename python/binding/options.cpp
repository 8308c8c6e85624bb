#include "options.h"

#include "base/memory/limit.h"
#include "base/os/os.h"
#include "convert.h"
#include "lissom/extensions.h"
#include "ort/core/config.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

struct CustomOperators {
  std::shared_ptr<const OperatorSource> source;
};

void warn(std::string_view text) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("warnings").attr("warn")(to_str(text), "stacklevel"_a = 2);
}

std::string to_path(const nb::bytes& path) { return {path.c_str(), path.size()}; }

NamedSizes to_sizes(const nb::dict& sizes) {
  NamedSizes list;
  for (const auto [name, size] : sizes) list.emplace_back(to_bytes(name), nb::cast<int64_t>(size));
  return list;
}

/// The contents of `external_files` are borrowed, and must outlive the options.
void construct(Options* memory, int threads, bool rewrite, const nb::dict& dimensions,
               const nb::dict& denoted_dimensions, const nb::dict& initializers,
               nb::handle optional_initializers, const nb::dict& external_files, nb::handle config,
               const nb::list& custom_operators, const nb::bytes& optimized_model_path,
               const nb::bytes& trace_prefix, bool warns, nb::handle memory_limit, bool copy_files) {
  Options options{.threads = threads,
                  .rewrite = rewrite,
                  .dimensions = to_sizes(dimensions),
                  .denoted_dimensions = to_sizes(denoted_dimensions),
                  .optimized_model_path = to_path(optimized_model_path),
                  .trace_prefix = to_path(trace_prefix),
                  .on_warning = warns ? warn : +[](std::string_view) {},
                  .memory_limit = parse_byte_count(to_bytes(memory_limit), "memory_limit"),
                  .copy_files = copy_files};
  ort::apply_session_config(to_texts(config), options);
  for (const nb::handle name : optional_initializers) options.optional_initializers.push_back(to_bytes(name));
  for (const auto [name, array] : initializers) {
    std::vector<nb::object> borrowed;
    options.initializers.emplace_back(to_bytes(name), to_value(array, {}, borrowed).tensor().clone());
  }
  for (const auto [name, contents] : external_files) {
    const auto bytes = nb::cast<nb::bytes>(contents);
    options.external_files.emplace_back(to_bytes(name),
                                        std::as_bytes(std::span(bytes.c_str(), bytes.size())));
  }
  for (const nb::handle library : custom_operators) {
    options.custom_operators.push_back(nb::cast<const CustomOperators&>(library).source);
  }
  new (memory) Options(std::move(options));
}

}  // namespace

void define_options(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", construct, "threads"_a, "rewrite"_a, "dimensions"_a, "denoted_dimensions"_a,
           "initializers"_a, "optional_initializers"_a, "external_files"_a, "config"_a, "custom_operators"_a,
           "optimized_model_path"_a, "trace_prefix"_a, "warns"_a, "memory_limit"_a, "copy_files"_a);

  nb::class_<CustomOperators>(module, "CustomOperators")
      .def("__init__", [](CustomOperators* memory, const nb::bytes& path) {
        new (memory) CustomOperators{load_custom_operators(to_path(path))};
      });

  module.def("copy_permissions", [](const nb::bytes& source, const nb::bytes& target) {
    if (os::copy_permissions(to_path(source), to_path(target))) return;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  });
  module.def("thread_scheduling", [] {
    const std::string scheduling = os::thread_scheduling();
    return nb::bytes(scheduling.data(), scheduling.size());
  });

  module.def("read_adapter", [](const nb::bytes& path) {
    nb::dict tensors;
    for (const auto& [name, tensor] : read_adapter(to_path(path))) tensors[to_str(name)] = to_object(tensor);
    return tensors;
  });
}

}  // namespace lissom::python
