// lissom._engine: the C++ API as Python sees it. The package gives it ONNX Runtime's shape.

#include <nanobind/nanobind.h>

#include <exception>
#include <string_view>

#include "base/os/os.h"
#include "compiled/compiler.h"
#include "compiled/packages.h"
#include "convert.h"
#include "declarations.h"
#include "environment.h"
#include "insight.h"
#include "io_binding.h"
#include "lissom/lissom.h"
#include "options.h"
#include "providers.h"
#include "session.h"
#include "simplify.h"
#include "slim.h"
#include "values/allocators.h"
#include "values/dlpack.h"
#include "values/memory.h"
#include "values/sparse.h"

namespace lissom::python {
namespace {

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

void copy_permissions(nb::handle source, nb::handle target) {
  if (os::copy_permissions(to_bytes(source), to_bytes(target))) return;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

}  // namespace
}  // namespace lissom::python

NB_MODULE(_engine, module) {
  using namespace lissom;
  using namespace lissom::python;

  import_numpy();
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // a daemon thread may hold a session at exit

  module.def("version", [] { return to_str(version()); });
  module.def(
      "instruction_set", [] { return to_str(instruction_set()); },
      "The instruction set whose kernels run: portable, avx2, avxvnni, avx512, avx512vnni, neon, dotprod or "
      "i8mm.");
  module.def("default_thread_count", default_thread_count,
             "The threads that a session uses unless told otherwise.");
  module.def("allocated_bytes", allocated_bytes,
             "The bytes now held in outputs, arenas and packed weights, over all sessions.");
  module.def("copy_permissions", copy_permissions);

  define_declarations(module);
  define_sparse(module);
  define_allocators(module);
  define_environment(module);
  define_options(module);
  define_session(module);
  define_io_binding(module);
  define_insight(module);
  define_providers(module);
  define_compiler(module);
  define_packages(module);
  define_memory_kinds(module);
  define_dlpack(module);
  define_slim(module);
  define_simplify(module);
}
