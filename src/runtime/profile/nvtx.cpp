// The application's side of NVTX 3: the profiler asks for tables of slots, and puts its functions in them.
#include "runtime/profile/nvtx.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/os/os.h"
#include "base/text.h"
#include "lissom/error.h"

namespace lissom {
namespace {

constexpr uint16_t nvtx_version = 3;

/// nvtxEventAttributes_v2, with a plain text as its message.
struct NvtxEvent {
  uint16_t version = nvtx_version;
  uint16_t size = sizeof(NvtxEvent);
  uint32_t category = 0;
  int32_t colour_type = 0;
  uint32_t colour = 0;
  int32_t payload_type = 0;
  int32_t reserved = 0;
  uint64_t payload = 0;
  int32_t message_type = 1;
  const char* message = nullptr;
};

using NvtxFunction = void (*)();

// Modules are numbered from 1, and so are their functions. Lissom calls three, of the module for domains.
// A profiler may fill the others, and gives up if it cannot, so they get slots that nobody reads.
constexpr int nvtx_modules = 6, nvtx_domain_module = 5;
constexpr unsigned nvtx_functions = 32;
constexpr int nvtx_push = 4, nvtx_pop = 5, nvtx_create_domain = 12;

struct NvtxTool {
  template <class Function>
  Function* function(int number) const {
    return reinterpret_cast<Function*>(functions[nvtx_domain_module - 1][number]);
  }

  NvtxFunction functions[nvtx_modules][nvtx_functions];
  NvtxFunction* slots[nvtx_modules][nvtx_functions + 1];  // the first and the last are null
  void* domain;
};

NvtxTool nvtx_tool;

int nvtx_module_slots(int module, NvtxFunction*** slots, unsigned* count) {
  if (module < 1 || module > nvtx_modules) return 0;
  for (unsigned i = 1; i < nvtx_functions; ++i)
    nvtx_tool.slots[module - 1][i] = &nvtx_tool.functions[module - 1][i];
  if (slots) *slots = nvtx_tool.slots[module - 1];
  if (count) *count = nvtx_functions;
  return 1;
}

const void* nvtx_export_table(uint32_t id) {
  static constexpr struct Callbacks {
    size_t size = sizeof(Callbacks);
    decltype(&nvtx_module_slots) get = nvtx_module_slots;
  } callbacks;
  static constexpr struct Version {
    size_t size = sizeof(Version);
    uint32_t version = nvtx_version;
    uint32_t reserved = 0;
    void (*set_tool_version)(uint32_t) = [](uint32_t) {};
  } version;
  if (id == 1) return &callbacks;
  return id == 3 ? &version : nullptr;
}

bool attach_nvtx_tool() {
  // NVIDIA's profilers are 64-bit programs.
  const char* path = sizeof(void*) == 8 ? std::getenv("NVTX_INJECTION64_PATH") : nullptr;
  if (!path || !*path || std::string_view(path) == "./.") return false;  // the last is NVTX's way to say none
  try {
    using Initialize = int(decltype(&nvtx_export_table));
    auto* initialize =
        reinterpret_cast<Initialize*>(os::find_symbol(os::open_library(path), "InitializeInjectionNvtx2"));
    os::stay_loaded();  // the profiler keeps pointers to the slots
    if (!initialize || !initialize(nvtx_export_table)) return false;
  } catch (const Error& error) {
    std::fprintf(stderr, "lissom: warning: no NVTX ranges: %s\n", error.what());
    return false;
  }
  if (auto* create = nvtx_tool.function<void*(const char*)>(nvtx_create_domain))
    nvtx_tool.domain = create("Lissom");
  return nvtx_tool.function<void()>(nvtx_push) && nvtx_tool.function<void()>(nvtx_pop);
}

void push_nvtx_range(std::string_view kind, std::string_view name) {
  if (name.starts_with(kind) && name.substr(kind.size()).starts_with(' '))
    name.remove_prefix(kind.size() + 1);
  const std::string message = format_text("{}{}{}", kind, name.empty() ? "" : " ", name);
  const NvtxEvent event{.message = message.c_str()};
  nvtx_tool.function<int(void*, const NvtxEvent*)>(nvtx_push)(nvtx_tool.domain, &event);
}

void pop_nvtx_range() { nvtx_tool.function<int(void*)>(nvtx_pop)(nvtx_tool.domain); }

}  // namespace

const Nvtx* attach_nvtx() {
  static constexpr Nvtx ranges = {push_nvtx_range, pop_nvtx_range};
  static const bool attached = attach_nvtx_tool();
  return attached ? &ranges : nullptr;
}

}  // namespace lissom
