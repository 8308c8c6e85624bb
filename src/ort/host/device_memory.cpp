#include "ort/host/device_memory.h"

#include "base/types/element_traits.h"
#include "format/tensor_storage.h"
#include "ort/c_api/hosting.h"
#include "ort/core/run_options.h"
#include "ort/host/loader/registry.h"

using namespace lissom;
using namespace lissom::ort;

OrtSyncStream::OrtSyncStream(std::shared_ptr<Factory> maker, OrtSyncStreamImpl* made,
                             const OrtMemoryInfo& served)
    : factory(std::move(maker)), plugin(made), memory(served) {}

OrtSyncStream::~OrtSyncStream() { plugin->Release(plugin); }

// Flush alone would not do: plug-ins skip it on a stream that the user gave them.
void OrtSyncStream::wait() {
  ++waits;
  OrtSyncNotificationImpl* point = nullptr;
  if (plugin->CreateNotification)
    factory->call("to mark its stream", [&] { return plugin->CreateNotification(plugin, &point); });
  if (!point) return factory->call("on its stream", [&] { return plugin->Flush(plugin); });
  const std::unique_ptr<OrtSyncNotificationImpl, void (*)(OrtSyncNotificationImpl*)> owner(point,
                                                                                           point->Release);
  factory->call("on its stream", [&] { return point->Activate(point); });
  factory->call("on its stream", [&] { return point->WaitOnHost(point); });
}

namespace lissom::ort {
namespace {

thread_local StreamScope* innermost_scope = nullptr;

/// The loaded provider that has this memory, and its own description of it.
std::pair<std::shared_ptr<Factory>, const OrtMemoryInfo*> owner_of(const OrtMemoryInfo& memory) {
  for (const auto& factory : loaded_factories()) {
    for (const OrtEpDevice* device : factory->devices) {
      for (const OrtMemoryInfo* own : {device->memory, device->pinned_memory}) {
        if (own && own->is_same_place(memory)) return {factory, own};
      }
    }
  }
  return {};
}

}  // namespace

StreamScope::StreamScope(OrtSyncStream* stream) : stream_(stream), outer_(innermost_scope) {
  innermost_scope = this;
}
StreamScope::~StreamScope() { innermost_scope = outer_; }

OrtSyncStream* StreamScope::find(const Factory& factory, const OrtMemoryInfo& memory) {
  for (const StreamScope* scope = innermost_scope; scope; scope = scope->outer_) {
    OrtSyncStream* stream = scope->stream_;
    if (stream && stream->factory.get() == &factory && stream->memory.is_same_place(memory)) return stream;
  }
  return nullptr;
}

bool StreamScope::has_rival(const OrtSyncStream& stream) {
  for (const StreamScope* scope = innermost_scope; scope; scope = scope->outer_) {
    if (scope->stream_ && scope->stream_ != &stream && scope->stream_->memory.is_same_place(stream.memory))
      return true;
  }
  return false;
}

void StreamScope::wait_for_others(const OrtMemoryInfo& memory, const OrtSyncStream* own) {
  for (const StreamScope* scope = innermost_scope; scope; scope = scope->outer_) {
    OrtSyncStream* stream = scope->stream_;
    if (stream && stream != own && stream->memory.is_same_place(memory)) stream->wait();
  }
}

DeviceMemory::DeviceMemory(std::shared_ptr<Factory> factory, std::shared_ptr<OrtAllocator> allocator,
                           const OrtMemoryInfo& info)
    : AbiDevice(info), factory_(std::move(factory)), allocator_(std::move(allocator)) {
  if (!allocator_)
    fail(provider_failure, "{} has no allocator for its '{}' memory", factory_->name, info.name);
}

std::shared_ptr<const DeviceMemory> DeviceMemory::shared(const std::shared_ptr<Factory>& factory,
                                                         const OrtMemoryInfo& info) {
  return std::make_shared<DeviceMemory>(
      factory, std::shared_ptr<OrtAllocator>(factory, factory->shared_allocator(info)), info);
}

bool DeviceMemory::is_same(const Device& other) const {
  const auto* own_kind = dynamic_cast<const DeviceMemory*>(&other);
  return own_kind && own_kind->memory.is_same_place(memory);
}

Value DeviceMemory::allocate(ElementType type, const Shape& shape) const {
  check(type != ElementType::string && type != ElementType::undefined, "a device holds no tensors of {}",
        type);
  const auto bytes = static_cast<size_t>(stored_size(type, element_count(shape)));
  void* block = nullptr;
  if (bytes > 0) {
    const auto lock = factory_->exclusive_use();
    OrtAllocator* from = allocator();
    OrtSyncStream* queue = from->version >= 23 && from->AllocOnStream ? stream() : nullptr;
    factory_->call("to allocate", [&]() -> OrtStatus* {
      block = queue ? from->AllocOnStream(from, bytes, queue) : from->Alloc(from, bytes);
      return nullptr;
    });
    if (!block) fail(provider_failure, "{} is out of memory: it cannot provide {} bytes", provider(), bytes);
  }
  const std::shared_ptr<const Device> self = shared_from_this();
  std::shared_ptr<void> owner(block, [self, this](void* freed) {
    const auto lock = factory_->exclusive_use();
    if (freed) allocator_->Free(allocator(), freed);
  });
  return Value::on_device(Tensor::view(type, shape, block, std::move(owner)), self);
}

void DeviceMemory::copy(const Value& source, const Value& target) const {
  const Tensor& tensor = target.any_tensor();
  const bool unpacks = !target.device() && bit_width(tensor.type()) < 8;
  const OrtValue from(source);
  OrtValue to = unpacks ? OrtValue(default_allocator(), tensor.type(), tensor.shape()) : OrtValue(target);
  const OrtValue* sources[] = {&from};
  OrtValue* targets[] = {&to};
  OrtSyncStream* queue = stream();
  const auto lock = factory_->exclusive_use();
  StreamScope::wait_for_others(memory, queue);  // a plug-in may write to a tensor that another has allocated
  OrtDataTransferImpl& transfer = factory_->transfer();
  if (!transfer.CanCopy(&transfer, place_of(*from.memory), place_of(*to.memory)))
    fail(provider_failure, "{} cannot copy from '{}' to '{}' memory", provider(), from.memory->name,
         to.memory->name);
  factory_->call("to copy a tensor", [&] {
    return transfer.CopyTensors(&transfer, sources, targets, queue ? &queue : nullptr, 1);
  });
  // The host's side is about to be read, or to be reused by the next step.
  if (queue) queue->wait();
  if (unpacks) copy_tensor(to.borrowed(), target);
}

std::shared_ptr<const Device> device_with(const OrtMemoryInfo& memory) {
  const auto [factory, own] = owner_of(memory);
  check(factory != nullptr,
        "the tensor lies in '{}' memory, which the CPU cannot reach and no loaded provider has", memory.name);
  return DeviceMemory::shared(factory, *own);
}

OrtAllocator* provider_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options) {
  const auto [factory, own] = owner_of(memory);
  return factory ? factory->shared_allocator(*own, options) : nullptr;
}

void wait_for(OrtSyncStream& stream) { stream.wait(); }

void CreateSyncStreamForEpDevice(const OrtEpDevice* device, const OrtKeyValuePairs* options,
                                 OrtSyncStream** out) {
  check(device->memory && device != &cpu_device(), "{} has no memory of its own, and so no streams",
        device->name);
  const std::shared_ptr<Factory> factory = Factory::of(*device);
  OrtEpFactory* plugin = factory->plugin;
  const auto is_aware = member_since(23, plugin, &OrtEpFactory::IsStreamAware);
  OrtSyncStreamImpl* made = nullptr;
  if (is_aware && is_aware(plugin) && plugin->CreateSyncStreamForDevice) {
    factory->call("to make a stream", [&] {
      return plugin->CreateSyncStreamForDevice(plugin, place_of(*device->memory), options, &made);
    });
  }
  if (!made) fail(ErrorCode::not_implemented, "{} has no streams", device->name);
  *out = new OrtSyncStream(factory, made, *device->memory);
}

void ReleaseSyncStream(OrtSyncStream* stream) { delete stream; }
void* SyncStream_GetHandle(OrtSyncStream* stream) { return stream->plugin->GetHandle(stream->plugin); }
const OrtSyncStreamImpl* SyncStream_GetImpl(const OrtSyncStream* stream) { return stream->plugin; }
uint64_t SyncStream_GetSyncId(const OrtSyncStream* stream) { return stream->waits; }
void RunOptionsSetSyncStream(OrtRunOptions* options, OrtSyncStream* stream) { options->stream = stream; }

// One stream never waits for another: the host does.
uint64_t GetSyncIdForLastWaitOnSyncStream(const OrtSyncStream*, const OrtSyncStream*) { return 0; }

const OrtMemoryDevice* MemoryInfo_GetMemoryDevice(const OrtMemoryInfo* memory) { return place_of(*memory); }
const OrtMemoryDevice* Value_GetMemoryDevice(const OrtValue* value) {
  return place_of(*value->tensor().memory);
}

bool MemoryDevice_AreEqual(const OrtMemoryDevice* a, const OrtMemoryDevice* b) {
  return memory_at(a).is_same_place(memory_at(b));
}

OrtMemoryInfoDeviceType MemoryDevice_GetDeviceType(const OrtMemoryDevice* device) {
  return memory_at(device).device;
}
OrtDeviceMemoryType MemoryDevice_GetMemoryType(const OrtMemoryDevice* device) {
  return memory_at(device).access;
}
uint32_t MemoryDevice_GetVendorId(const OrtMemoryDevice* device) { return memory_at(device).vendor; }

uint32_t MemoryDevice_GetDeviceId(const OrtMemoryDevice* device) {
  return static_cast<uint32_t>(memory_at(device).id);
}

}  // namespace lissom::ort
