#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

/// What `lissom slim` needs of the engine.
void define_slim(nanobind::module_& module);

}  // namespace lissom::python
