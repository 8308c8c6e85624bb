// I/O binding of Python's values.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_io_binding(nanobind::module_& module);

}  // namespace lissom::python
