// Reading model packages, and choosing among their variants.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_packages(nanobind::module_& module);

}  // namespace lissom::python
