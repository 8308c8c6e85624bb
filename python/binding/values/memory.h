// Descriptions of memory, and the streams of devices.
#pragma once

#include <nanobind/nanobind.h>

struct OrtMemoryInfo;

namespace lissom::python {

/// (name, allocator type, index, memory type, device type, access, vendor), or None for null.
nanobind::object describe_memory(const OrtMemoryInfo* memory);

void define_memory_kinds(nanobind::module_& module);

}  // namespace lissom::python
