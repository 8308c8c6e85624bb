#include "ort/host/loader/cuda_driver.h"

#include <string>

#include "ort/host/loader/machine.h"

namespace lissom::ort {
namespace {

/// Its functions all return 0 for success. A device is an int, and a context a pointer.
class CudaDriver {
 public:
  /// Throws if there is no driver, or if it has no GPU.
  CudaDriver() : library_(open()) { require("cuInit", 0U); }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(os::find_symbol(library_, name));
    return function ? function(arguments...) : -1;
  }

  template <class... Arguments>
  void require(const char* name, Arguments... arguments) const {
    if (const int code = call(name, arguments...))
      fail(ErrorCode::fail, "NVIDIA's driver answers {} with the error {}", name, code);
  }

  int device_count() const {
    int count = 0;
    require("cuDeviceGetCount", &count);
    return count;
  }

  int device(int number) const {
    int handle = 0;
    require("cuDeviceGet", &handle, number);
    return handle;
  }

 private:
  static void* open() {
#if defined(_WIN32)
    const std::string path = "nvcuda.dll";
#else
    // Not every distribution has the folder that WSL adds on the dynamic linker's path.
    const std::string in_wsl = device_root() + "/usr/lib/wsl/lib/libcuda.so.1";
    const std::string path = os::exists(in_wsl) ? in_wsl : "libcuda.so.1";
#endif
    try {
      return os::open_library(path);
    } catch (const Error& error) {
      fail(ErrorCode::fail, "NVIDIA's driver is not available: {}", error.what());
    }
  }

  void* library_;
};

}  // namespace

std::vector<OrtHardwareDevice> cuda_devices() try {
  constexpr int is_integrated = 18;  // an attribute's number
  const CudaDriver driver;
  std::vector<OrtHardwareDevice> devices;
  for (int number = 0, count = driver.device_count(); number < count; ++number) {
    OrtKeyValuePairs& metadata = devices.emplace_back(OrtHardwareDeviceType_GPU, vendor_nvidia, 0).metadata;
    char address[32] = {};
    int integrated = 0;
    if (driver.call("cuDeviceGetPCIBusId", +address, int{sizeof address} - 1, driver.device(number)) == 0)
      metadata.set("pci_bus_id", lower_case(address).c_str());
    if (driver.call("cuDeviceGetAttribute", &integrated, is_integrated, driver.device(number)) == 0)
      metadata.set("Discrete", integrated ? "0" : "1");
  }
  return devices;
} catch (const Error&) {
  return {};
}

// CUDA's runtime, which each plug-in has a copy of, works on the device of the thread's current context.
void SetCurrentGpuDeviceId(int id) {
  const CudaDriver driver;
  const int count = driver.device_count();
  check(id >= 0 && id < count, "CUDA has {} GPUs, and none with the number {}", count, id);
  void* context = nullptr;
  driver.require("cuDevicePrimaryCtxRetain", &context, driver.device(id));
  driver.require("cuCtxSetCurrent", context);
}

void GetCurrentGpuDeviceId(int* out) {
  if (CudaDriver().call("cuCtxGetDevice", out) != 0) *out = 0;  // the thread has chosen none
}

}  // namespace lissom::ort
