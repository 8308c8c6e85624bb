// NVIDIA's driver, which is loaded only to answer these calls.
#pragma once

#include <vector>

#include "ort/c_api/devices.h"

namespace lissom::ort {

/// The GPUs that CUDA has, with the bus addresses by which plug-ins know them. None if there is no driver.
std::vector<OrtHardwareDevice> cuda_devices();

}  // namespace lissom::ort
