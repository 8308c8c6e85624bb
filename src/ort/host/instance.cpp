#include "ort/host/instance.h"

#include <algorithm>

#include "base/types/element_traits.h"
#include "lissom/system.h"
#include "ort/core/session_options.h"
#include "partition/run_log.h"

namespace lissom::ort {

Instance::Instance(std::span<const OrtEpDevice* const> devices, const OrtSessionOptions& options,
                   const OrtLogger& logger)
    : factory(Factory::of(*devices[0])), contexts(options.context), profiler(*factory) {
  const auto lock = factory->exclusive_use();
  create_ep(devices, options, logger);
  bool concurrent = true;
  if (const auto ask = member_since(24, ep.get(), &OrtEp::IsConcurrentRunSupported))
    call("to start", [&] { return ask(ep.get(), &concurrent); });
  factory->is_concurrent = concurrent;

  const OrtEpDevice& device = main_device(devices);
  ep_device = &device;
  auto shared =
      std::make_shared<KernelSettings>(KernelSettings{logger, options.config, default_thread_count(), ep});
  if (device.memory && !device.memory->on_host()) {
    shared->device_allocator = new_allocator(*device.memory);
    weight_memory_ = memory =
        std::make_shared<DeviceMemory>(factory, shared->device_allocator, *device.memory);
    if (const auto allocator = device.weight_memory ? new_allocator(*device.weight_memory) : nullptr)
      weight_memory_ = std::make_shared<DeviceMemory>(factory, allocator, *device.weight_memory);
    if (device.pinned_memory) shared->pinned_allocator = new_allocator(*device.pinned_memory);
  }
  settings = std::move(shared);
}

void Instance::create_ep(std::span<const OrtEpDevice* const> devices, const OrtSessionOptions& options,
                         const OrtLogger& logger) {
  std::vector<const OrtHardwareDevice*> hardware;
  std::vector<const OrtKeyValuePairs*> metadata;
  for (const OrtEpDevice* device : devices) {
    hardware.push_back(device->hardware);
    metadata.push_back(&device->metadata);
  }
  // The plug-in may keep pointers to both.
  const auto kept = std::make_shared<std::pair<OrtSessionOptions, OrtLogger>>(options, logger);
  OrtEp* made = nullptr;
  call("to start", [&] {
    return factory->plugin->CreateEp(factory->plugin, hardware.data(), metadata.data(), devices.size(),
                                     &kept->first, &kept->second, &made);
  });
  if (!made) fail(provider_failure, "{} failed to start, and gave no reason", factory->name);
  ep = {made, [maker = factory, kept](OrtEp* released) {
          const auto lock = maker->exclusive_use();
          maker->plugin->ReleaseEp(maker->plugin, released);
        }};
  if (!member_since(23, made, &OrtEp::GetCapability))
    fail(provider_failure, "{} is built for an API older than 23, which cannot take nodes", factory->name);
}

const OrtEpDevice& Instance::main_device(std::span<const OrtEpDevice* const> devices) const {
  const OrtMemoryDevice* place = nullptr;
  if (const auto ask = member_since(27, ep.get(), &OrtEp::GetDefaultMemoryDevice))
    call("to start", [&] { return ask(ep.get(), &place); });
  for (const auto& list : {devices, std::span<const OrtEpDevice* const>(factory->devices)}) {
    for (const OrtEpDevice* device : list) {
      if (place && device->memory && device->memory->is_same_place(memory_at(place))) return *device;
    }
  }
  return *devices[0];
}

std::shared_ptr<OrtAllocator> Instance::new_allocator(const OrtMemoryInfo& info) const {
  OrtAllocator* made = nullptr;
  OrtEpFactory* plugin = factory->plugin;
  call("to make an allocator", [&]() -> OrtStatus* {
    if (ep->CreateAllocator) return ep->CreateAllocator(ep.get(), &info, &made);
    return plugin->CreateAllocator ? plugin->CreateAllocator(plugin, &info, nullptr, &made) : nullptr;
  });
  return factory->adopt(made, ep);
}

OrtValue Instance::weight(const std::shared_ptr<Constant>& constant, bool on_host) {
  if (on_host || !memory) {
    constant->align();
    constant->keep();
    return OrtValue(constant->tensor.get());
  }
  OrtValue& copy = weights_[constant];
  if (copy.kind == ValueKind::none) {
    const Tensor& tensor = constant->tensor;
    copy = OrtValue(to_device(tensor, *weight_memory_));
    if (constant->file)
      constant->file->release({static_cast<const std::byte*>(tensor.data()), tensor.byte_size()});
  }
  return copy;
}

OrtValue Instance::new_tensor(ElementType type, std::span<const int64_t> shape, bool on_host) const {
  if (on_host || !memory) return {default_allocator(), type, shape};
  return OrtValue(RunLog::current().allocate(*memory, type, shape));
}

bool Instance::can_write(const Value& target, ElementType type, bool on_host) const {
  if (on_host || !memory)
    return target.kind() == ValueKind::tensor && target.tensor().type() == type && bit_width(type) >= 8;
  return target.device() && target.device()->is_same(*memory) && target.any_tensor().type() == type;
}

OrtKernelContext Instance::context(const OrtKernelInfo& info,
                                   std::span<const ElementType> output_types) const {
  OrtKernelContext context{
      info, settings->threads, {}, output_types, std::vector<OrtValue>(output_types.size())};
  context.stream = memory ? memory->stream() : nullptr;
  if (context.stream) context.stream_handle = SyncStream_GetHandle(context.stream);
  return context;
}

void Instance::dispatch(const Node& node, std::string_view op, RunLog& log,
                        FunctionRef<OrtStatus*()> compute) {
  log.dispatch(factory->name, op, node.name, [&] {
    profiler.surround(node, [&] { call(format_text("to run '{}' ({})", node.name, op), compute); });
  });
}

void Instance::hand_over() const {
  OrtSyncStream* stream = memory ? memory->stream() : nullptr;
  if (stream && StreamScope::has_rival(*stream)) stream->wait();
}

void KernelInfo_GetEp(const OrtKernelInfo* info, const OrtEp** out) {
  check(info->settings->ep != nullptr, "the kernel belongs to no plug-in");
  *out = info->settings->ep.get();
}

void GetEnvConfigEntries(OrtKeyValuePairs** out) { *out = new OrtKeyValuePairs(environment_config()); }

}  // namespace lissom::ort
