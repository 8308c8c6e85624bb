#include "memory.h"

#include <cstdint>
#include <memory>

#include "../convert.h"
#include "../gil.h"
#include "../providers.h"
#include "ort/c_api/hosting.h"

namespace lissom::python {
namespace {

struct Stream {
  std::shared_ptr<OrtSyncStream> stream;
};

Stream create_stream(const OrtEpDevice* device) {
  OrtSyncStream* stream = nullptr;
  ort::throw_status(c_api().CreateSyncStreamForEpDevice(device, nullptr, &stream));
  return {{stream, c_api().ReleaseSyncStream}};
}

nb::object memory_named(nb::handle name, int allocator_type, int index, int memory_type) {
  OrtMemoryInfo* memory = nullptr;
  ort::CreateMemoryInfo(to_bytes(name).c_str(), static_cast<OrtAllocatorType>(allocator_type), index,
                        static_cast<OrtMemType>(memory_type), &memory);
  return describe_memory(memory);
}

}  // namespace

nb::object describe_memory(const OrtMemoryInfo* memory) {
  if (!memory) return nb::none();
  return nb::make_tuple(to_str(memory->name), static_cast<int>(memory->allocator_type), memory->id,
                        static_cast<int>(memory->memory_type), static_cast<int>(memory->device),
                        static_cast<int>(memory->access), memory->vendor);
}

void define_memory_kinds(nb::module_& module) {
  module.def("memory_named", memory_named);

  nb::class_<Stream>(module, "Stream")
      .def("__init__",
           [](Stream* self, nb::handle handle) {
             new (self)
                 Stream(without_gil([device = to_ep_device(handle)] { return create_stream(device); }));
           })
      .def("handle",
           [](const Stream& self) {
             return reinterpret_cast<uintptr_t>(c_api().SyncStream_GetHandle(self.stream.get()));
           })
      .def("wait", [](const Stream& self) { without_gil([&] { ort::wait_for(*self.stream); }); });
}

}  // namespace lissom::python
