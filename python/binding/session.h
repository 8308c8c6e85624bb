// Sessions and their runs.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "ort/core/run_call.h"
#include "ort/core/session.h"

namespace lissom::python {

/// The session behind an object of the class Session.
const OrtSession& session_in(nanobind::handle object);

/// As to_value(), with an error that names the input.
Value read_input(const ValueInfo& input, nanobind::handle object, std::vector<nanobind::object>& borrowed);

/// Lets other Python threads run meanwhile. An exception in a signal handler, as for Ctrl-C, ends the run.
void execute_without_gil(ort::RunCall& call);

void define_session(nanobind::module_& module);

}  // namespace lissom::python
