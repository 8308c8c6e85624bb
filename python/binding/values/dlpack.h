// DLPack on the CPU, also for the element types that numpy's own support lacks.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_dlpack(nanobind::module_& module);

}  // namespace lissom::python
