// What the workbench needs of the engine: a model's graph at each stage, its values, and the machine's peaks.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_insight(nanobind::module_& module);

}  // namespace lissom::python
