// Execution providers, and tensors in their memory.
#pragma once

#include <nanobind/nanobind.h>

#include "lissom/device.h"
#include "lissom/placement.h"
#include "lissom/providers.h"

namespace lissom::python {

struct DeviceTensor {
  Value value;
};

struct Memory {
  std::shared_ptr<const Device> device;
};

/// From (name, options, the devices' handles).
ProviderRequest to_request(nanobind::handle fields);

nanobind::dict describe_placement(const Placement& placement);

void define_providers(nanobind::module_& module);

}  // namespace lissom::python
