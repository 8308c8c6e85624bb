// What the operators declare, for lissom.operators.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_declarations(nanobind::module_& module);

}  // namespace lissom::python
