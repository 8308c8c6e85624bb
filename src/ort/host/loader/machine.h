// What the host asks of the operating system, beyond what the engine does.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ort/c_api/devices.h"

namespace lissom::ort {

#if defined(_WIN32)
inline constexpr char path_list_separator = ';';
inline constexpr const char* library_pattern = "{}/{}.dll";
#elif defined(__APPLE__)
inline constexpr char path_list_separator = ':';
inline constexpr const char* library_pattern = "{}/lib{}.dylib";
#else
inline constexpr char path_list_separator = ':';
inline constexpr const char* library_pattern = "{}/lib{}.so";
#endif

/// Appends the GPUs and NPUs.
void find_accelerators(std::vector<OrtHardwareDevice>& devices);
/// The folder that holds Linux's /sys and /dev: LISSOM_DEVICE_ROOT, or else an empty text.
std::string device_root();
/// The PCI number of the CPU's maker, or 0.
uint32_t cpu_vendor();

/// The folder of the library or program that holds this code, or an empty text.
std::string own_folder();
bool is_folder(const std::string& path);
/// The names in a folder, sorted. Empty on Windows, whose loader looks beside a library by itself.
std::vector<std::string> folder_entries(const std::string& path);
/// Sets an environment variable that is not set.
void default_variable(const char* name, const char* value);

}  // namespace lissom::ort
