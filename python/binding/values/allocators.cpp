#include "allocators.h"

#include <cstddef>

#include "../convert.h"
#include "ort/c_api/environment.h"
#include "ort/core/shared_arena.h"

namespace lissom::python {

void define_allocators(nb::module_& module) {
  nb::class_<OrtArenaCfg>(module, "ArenaSettings")
      .def(nb::init<>())
      .def("set", [](OrtArenaCfg& settings, const char* key, size_t value) { settings.set(key, value); });

  module.def("share_allocator", [](const char* provider, const char* memory, int type, int id,
                                   int memory_type, const OrtArenaCfg& settings) {
    OrtMemoryInfo* info = nullptr;
    ort::CreateMemoryInfo(memory, static_cast<OrtAllocatorType>(type), id,
                          static_cast<OrtMemType>(memory_type), &info);
    ort::share_own_allocator(provider, *info, &settings);
  });
}

}  // namespace lissom::python
