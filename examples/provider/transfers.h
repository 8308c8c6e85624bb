// The accelerator's memory and queues, as the host sees them: an allocator, streams and copies.
#pragma once

#include <cstring>

#include "host.h"

namespace example {

/// Tests ask for a failure at some stage, with the provider option `fail`.
inline void fail_if(const std::string& asked, const std::string& stage) {
  if (asked == stage) throw std::runtime_error("asked to fail at " + stage);
}

struct Allocator : OrtAllocator {
  Allocator(const OrtMemoryInfo* described, bool empty)
      : OrtAllocator{api_version}, info(described), is_empty(empty) {
    Alloc = [](OrtAllocator* self, size_t bytes) {
      return static_cast<Allocator*>(self)->is_empty ? nullptr : memory().allocate(bytes);
    };
    Free = [](OrtAllocator*, void* handle) { memory().free(handle); };
    Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->info; };
    Reserve = Alloc;
  }

  const OrtMemoryInfo* info;
  bool is_empty;
};

/// Its handle, which kernels and copies are given, is the stream itself.
struct Stream : OrtSyncStreamImpl {
  /// A point in the stream: the end of what it holds at Activate.
  struct Notification : OrtSyncNotificationImpl {
    explicit Notification(Queue& watched) : OrtSyncNotificationImpl{api_version}, queue(watched) {
      Release = [](OrtSyncNotificationImpl* self) { delete &of(self); };
      Activate = [](OrtSyncNotificationImpl* self) {
        return reported([&] { of(self).point = of(self).queue.end(); });
      };
      WaitOnHost = [](OrtSyncNotificationImpl* self) {
        return reported([&] { of(self).queue.wait_until(of(self).point); });
      };
      WaitOnDevice = [](OrtSyncNotificationImpl* self, OrtSyncStream* waiting) {
        return reported([&] {
          Task wait = [other = &of(self).queue, until = of(self).point] { other->wait_until(until); };
          if (!waiting) return wait();  // ONNX Runtime's way to ask for a node on the CPU
          static_cast<Stream*>(ort->SyncStream_GetHandle(waiting))->queue.submit(std::move(wait));
        });
      };
    }

    static Notification& of(OrtSyncNotificationImpl* self) { return *static_cast<Notification*>(self); }

    Queue& queue;
    size_t point = 0;
  };

  Stream(std::chrono::microseconds latency, std::string asked)
      : OrtSyncStreamImpl{api_version}, queue(latency), failure(std::move(asked)) {
    Release = [](OrtSyncStreamImpl* self) { delete static_cast<Stream*>(self); };
    GetHandle = [](OrtSyncStreamImpl* self) -> void* { return static_cast<Stream*>(self); };
    CreateNotification = [](OrtSyncStreamImpl* self, OrtSyncNotificationImpl** out) {
      return reported([&] { *out = new Notification(static_cast<Stream*>(self)->queue); });
    };
    Flush = [](OrtSyncStreamImpl* self) {
      Queue& own = static_cast<Stream*>(self)->queue;
      return capturing ? nullptr : reported([&] { own.wait_until(own.end()); });
    };
    OnSessionRunEnd = [](OrtSyncStreamImpl*) -> OrtStatus* { return nullptr; };
  }

  Queue queue;
  std::string failure;
};

/// Without a stream, the task runs now, and waits for nothing that streams hold.
inline void submit(void* stream, Task task) {
  stream ? static_cast<Stream*>(stream)->queue.submit(std::move(task)) : task();
}

struct Transfer : OrtDataTransferImpl {
  explicit Transfer(const OrtMemoryDevice* own) : OrtDataTransferImpl{api_version}, device(own) {
    Release = [](OrtDataTransferImpl* self) { delete static_cast<Transfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) {
      const OrtMemoryDevice* own = static_cast<const Transfer*>(self)->device;
      const auto reaches = [&](const OrtMemoryDevice* place) {
        return is_host(place) || ep_api->MemoryDevice_AreEqual(place, own);
      };
      return reaches(from) && reaches(to) && !(is_host(from) && is_host(to));
    };
    CopyTensors = [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     size_t count) {
      return reported([&] {
        for (size_t i = 0; i < count; ++i)
          copy(from[i], to[i], streams && streams[i] ? ort->SyncStream_GetHandle(streams[i]) : nullptr);
      });
    };
  }

  static bool is_host(const OrtMemoryDevice* place) {
    return ep_api->MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_CPU;
  }

  /// An address that stays valid while queued work holds it, unless it is the host's.
  static std::shared_ptr<void> address_of(const OrtValue* value) {
    const void* data = get<const void*>(ort->GetTensorData, value);
    if (is_host(ep_api->Value_GetMemoryDevice(value)))
      return {std::shared_ptr<void>(), const_cast<void*>(data)};
    const Buffer buffer = memory().at(data);
    return {buffer, buffer->data()};
  }

  static void copy(const OrtValue* source, const OrtValue* target, void* stream) {
    if (stream) fail_if(static_cast<Stream*>(stream)->failure, "copy");
    if (capturing &&
        (is_host(ep_api->Value_GetMemoryDevice(source)) || is_host(ep_api->Value_GetMemoryDevice(target))))
      throw std::runtime_error("a copy to or from the host cannot be captured: bind tensors on the device");
    const auto bytes = get<size_t>(ort->GetTensorSizeInBytes, source);
    if (bytes > 0)
      submit(stream, [from = address_of(source), to = address_of(target), bytes] {
        std::memcpy(to.get(), from.get(), bytes);
        memory().copied_bytes += bytes;
      });
  }

  const OrtMemoryDevice* device;
};

}  // namespace example
