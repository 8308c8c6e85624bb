// The environment's allocators.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_allocators(nanobind::module_& module);

}  // namespace lissom::python
