// Compiling models ahead of time, and the caller's functions that keep what is compiled.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_compiler(nanobind::module_& module);

}  // namespace lissom::python
