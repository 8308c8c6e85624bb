// The machine's processors, as plug-ins are offered them.
#include <cstdlib>

#include "ort/host/loader/catalog.h"
#include "ort/host/loader/machine.h"

namespace lissom::ort {
namespace {

/// LISSOM_CPU_VENDOR is for plug-ins that look only at who made the CPU.
uint32_t reported_cpu_vendor() {
  const char* variable = std::getenv("LISSOM_CPU_VENDOR");
  if (!variable || !*variable) return cpu_vendor();
  std::string names;
  for (const uint32_t vendor : {vendor_intel, vendor_amd_cpu, vendor_apple, vendor_qualcomm}) {
    if (lower_case(variable) == lower_case(vendor_name(vendor))) return vendor;
    append_item(names, vendor_name(vendor));
  }
  fail(ErrorCode::invalid_argument, "LISSOM_CPU_VENDOR is '{}', but must be one of: {}", variable, names);
}

}  // namespace

void discover_hardware(std::vector<OrtHardwareDevice>& devices) {
  devices.emplace_back(OrtHardwareDeviceType_CPU, reported_cpu_vendor(), 0);
  find_accelerators(devices);
}

}  // namespace lissom::ort
