#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

/// The engine's simplifier, from file to file.
void define_simplify(nanobind::module_& module);

}  // namespace lissom::python
