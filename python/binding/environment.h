// What all sessions of the process share: the log, the seed and the threads.
#pragma once

#include <nanobind/nanobind.h>

namespace lissom::python {

/// Whether the program has asked for the log's messages.
bool has_log_callback();

void define_environment(nanobind::module_& module);

}  // namespace lissom::python
