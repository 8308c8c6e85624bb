#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

/// Adds Options, and the add-ons that go into sessions and runs.
void define_options(nanobind::module_& module);

}  // namespace lissom::python
