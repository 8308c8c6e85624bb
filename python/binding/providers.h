// Execution providers, and tensors in their memory.
#pragma once

#include <nanobind/nanobind.h>

#include "lissom/device.h"
#include "lissom/ort_c_api.h"
#include "lissom/placement.h"
#include "lissom/providers.h"

namespace lissom::python {

struct DeviceTensor {
  Value value;
};

struct Memory {
  std::shared_ptr<const Device> device;
};

/// The C ABI, whose slots for plug-ins fail cleanly in a build without their host.
const OrtApi& c_api();

/// (provider, vendor, metadata, options, hardware, its own memory, its pinned memory, handle)
nanobind::tuple describe_device(const OrtEpDevice* device);
const OrtEpDevice* to_ep_device(nanobind::handle handle);

/// From (name, options, the devices' handles).
ProviderRequest to_request(nanobind::handle fields);

nanobind::dict describe_placement(const Placement& placement);

void define_providers(nanobind::module_& module);

}  // namespace lissom::python
