// Sparse tensors over numpy's arrays.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

void define_sparse(nanobind::module_& module);

}  // namespace lissom::python
