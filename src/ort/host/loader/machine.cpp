#include "ort/host/loader/machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "ort/c_api/slots.h"
#include "ort/host/loader/cuda_driver.h"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <dxgi.h>
#include <windows.h>
#else
#include <dirent.h>
#include <dlfcn.h>
#endif
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

namespace lissom::ort {
namespace {

[[maybe_unused]] uint32_t hexadecimal(const char* text) {
  return static_cast<uint32_t>(std::strtoul(text, nullptr, 16));
}

std::string parent_of(const std::string& path) {
  const size_t end = path.find_last_of(os::path_separators);
  return end == std::string::npos ? "" : path.substr(0, end);
}

}  // namespace

std::string device_root() {
  const char* variable = std::getenv("LISSOM_DEVICE_ROOT");
  return variable ? variable : "";
}

uint32_t cpu_vendor() {
#if defined(__x86_64__) || defined(__i386__)
  unsigned highest = 0, first = 0, unused = 0;
  __get_cpuid(0, &highest, &first, &unused, &unused);
  return first == signature_INTEL_ebx ? vendor_intel : first == signature_AMD_ebx ? vendor_amd_cpu : 0;
#elif defined(__APPLE__)
  return vendor_apple;
#elif defined(_WIN32)
  const char* identifier = std::getenv("PROCESSOR_IDENTIFIER");
  return identifier && std::string_view(identifier).find("Qualcomm") != std::string_view::npos
             ? vendor_qualcomm
             : 0;
#else
  return os::exists("/dev/fastrpc-cdsp") ? vendor_qualcomm : 0;
#endif
}

#if defined(_WIN32)

namespace {

template <class Function>
Function system_function(const wchar_t* library, const char* name) {
  const HMODULE module = LoadLibraryExW(library, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  return module ? reinterpret_cast<Function>(os::find_symbol(module, name)) : nullptr;
}

void find_display_adapters(std::vector<OrtHardwareDevice>& devices) {
  constexpr GUID factory_interface = {
      0x770aae78, 0xf26f, 0x4dba, {0xa8, 0x29, 0x25, 0x3c, 0x83, 0xd1, 0xb3, 0x87}};
  const auto create =
      system_function<HRESULT(WINAPI*)(const GUID&, void**)>(L"dxgi.dll", "CreateDXGIFactory1");
  IDXGIFactory1* factory = nullptr;
  if (!create || FAILED(create(factory_interface, reinterpret_cast<void**>(&factory)))) return;
  IDXGIAdapter1* adapter = nullptr;
  for (UINT index = 0; SUCCEEDED(factory->EnumAdapters1(index, &adapter)); ++index) {
    DXGI_ADAPTER_DESC1 about{};
    if (SUCCEEDED(adapter->GetDesc1(&about)) && !(about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE)) {
      OrtKeyValuePairs& inferred =
          devices.emplace_back(OrtHardwareDeviceType_GPU, about.VendorId, about.DeviceId).metadata;
      const int64_t luid = int64_t{about.AdapterLuid.HighPart} << 32 | about.AdapterLuid.LowPart;
      const size_t megabytes = about.DedicatedVideoMemory >> 20;
      inferred.set("Description", os::to_utf8(about.Description).c_str());
      inferred.set("DxgiAdapterNumber", format_text("{}", index).c_str());
      inferred.set("DxgiVideoMemory", format_text("{} MB", megabytes).c_str());
      inferred.set("LUID", format_text("{}", luid).c_str());
      inferred.set("Discrete", megabytes > 1024 ? "1" : "0");
    }
    adapter->Release();
  }
  factory->Release();
}

/// Their identifiers read "PCI\VEN_8086&DEV_7D1D..." or "ACPI\QCOM0D0A...".
void find_compute_accelerators(std::vector<OrtHardwareDevice>& devices) {
  constexpr const char* setup_class = "{F01A9D53-3FF6-48D2-9F97-C8A7004BE10C}";
  constexpr ULONG present_in_class = 0x300;
  const auto list = system_function<DWORD(WINAPI*)(const char*, char*, ULONG, ULONG)>(
      L"cfgmgr32.dll", "CM_Get_Device_ID_ListA");
  std::string names(1 << 14, '\0');
  if (!list || list(setup_class, names.data(), static_cast<ULONG>(names.size()), present_in_class) != 0)
    return;
  for (std::string_view rest = names; rest.front();) {
    const std::string_view name = take_until(rest, '\0');
    const auto field = [&](std::string_view key) {
      const size_t start = name.find(key);
      return start == std::string_view::npos ? 0 : hexadecimal(name.data() + start + key.size());
    };
    const bool qualcomm = name.find("QCOM") != std::string_view::npos;
    devices.emplace_back(OrtHardwareDeviceType_NPU, qualcomm ? vendor_qualcomm : field("VEN_"),
                         field("DEV_"));
  }
}

}  // namespace

void find_accelerators(std::vector<OrtHardwareDevice>& devices) {
  find_display_adapters(devices);
  find_compute_accelerators(devices);
}

std::string own_folder() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&api_base), &module);
  std::wstring path(1 << 15, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), static_cast<DWORD>(path.size())));
  return parent_of(os::to_utf8(path));
}

bool is_folder(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(native_path(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

std::vector<std::string> folder_entries(const std::string& /*path*/) { return {}; }

void default_variable(const char* name, const char* value) {
  if (!std::getenv(name)) _putenv_s(name, value);
}

#else

#if defined(__APPLE__)

void find_accelerators([[maybe_unused]] std::vector<OrtHardwareDevice>& devices) {
  // Every Mac has a GPU for Metal, and Apple's own processors have the Neural Engine as well.
  devices.emplace_back(OrtHardwareDeviceType_GPU, cpu_vendor() == vendor_apple ? vendor_apple : 0, 0);
  if (cpu_vendor() == vendor_apple) devices.emplace_back(OrtHardwareDeviceType_NPU, vendor_apple, 0);
}

#else

namespace {

uint32_t number_in(const std::string& path) {
  char text[32] = {};
  std::FILE* file = os::open_file(path, "r");
  if (!file) return 0;
  const bool read = std::fgets(text, sizeof text, file) != nullptr;
  std::fclose(file);
  return read ? hexadecimal(text) : 0;
}

/// The PCI bus shows a card even where its driver offers no display node, as in containers.
void find_pci_devices(const std::string& root, std::vector<OrtHardwareDevice>& devices) {
  constexpr uint32_t display = 0x03, accelerator = 0x12, amd_signal_processor = 0x1180;
  // The display controllers of servers' management boards and of virtual machines compute nothing.
  // WSL shows one of Microsoft's in place of each real GPU.
  constexpr uint32_t framebuffers[] = {0x1013, 0x102b, 0x1234, vendor_microsoft,
                                       0x15ad, 0x1a03, 0x1b36, 0x1d0f};
  const std::string bus = root + "/sys/bus/pci/devices";
  for (const std::string& address : folder_entries(bus)) {
    const auto property = [&](const char* name) {
      return number_in(format_text("{}/{}/{}", bus, address, name));
    };
    const uint32_t kind = property("class"), vendor = property("vendor");
    const bool gpu = kind >> 16 == display && std::ranges::count(framebuffers, vendor) == 0;
    const bool npu =
        kind >> 16 == accelerator || (kind >> 8 == amd_signal_processor && vendor == vendor_amd_cpu);
    if (!gpu && !npu) continue;
    const OrtHardwareDeviceType type = gpu ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU;
    OrtKeyValuePairs& inferred = devices.emplace_back(type, vendor, property("device")).metadata;
    inferred.set("pci_bus_id", address.c_str());
    if (gpu && vendor == vendor_nvidia) inferred.set("Discrete", "1");
  }
}

}  // namespace

void find_accelerators(std::vector<OrtHardwareDevice>& devices) {
  const std::string root = device_root();
  const auto has = [&](const char* path) { return os::exists(root + path); };
  find_pci_devices(root, devices);
  // A Jetson, a sandbox that passes NVIDIA's driver through, and WSL do not show the GPU on the bus.
  const bool has_nvidia = has("/dev/nvgpu") || has("/dev/nvhost-gpu") || has("/dev/nvidiactl");
  if ((has_nvidia || has("/dev/dxg")) &&
      std::ranges::count(devices, vendor_nvidia, &OrtHardwareDevice::vendor_id) == 0) {
    const std::vector<OrtHardwareDevice> found = cuda_devices();
    for (const OrtHardwareDevice& device : found) devices.push_back(device);
    if (found.empty() && has_nvidia) devices.emplace_back(OrtHardwareDeviceType_GPU, vendor_nvidia, 0);
  }
  if (std::ranges::count(devices, OrtHardwareDeviceType_GPU, &OrtHardwareDevice::type) == 0 &&
      (has("/dev/dri/renderD128") || has("/dev/dxg") || has("/dev/mali0") || has("/dev/kgsl-3d0"))) {
    devices.emplace_back(OrtHardwareDeviceType_GPU, has("/dev/kgsl-3d0") ? vendor_qualcomm : 0, 0);
  }
  if (has("/dev/fastrpc-cdsp")) devices.emplace_back(OrtHardwareDeviceType_NPU, vendor_qualcomm, 0);
}

#endif

std::string own_folder() {
  Dl_info found{};
  return dladdr(&api_base, &found) && found.dli_fname ? parent_of(os::resolved_path(found.dli_fname)) : "";
}

bool is_folder(const std::string& path) { return os::exists(path + "/."); }

std::vector<std::string> folder_entries(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (!folder) return names;
  while (const dirent* entry = readdir(folder)) {
    const std::string name = entry->d_name;
    if (name[0] != '.') names.insert(std::ranges::upper_bound(names, name), name);
  }
  closedir(folder);
  return names;
}

void default_variable(const char* name, const char* value) { setenv(name, value, 0); }

#endif

}  // namespace lissom::ort
