// A plug-in's memory, and the streams that order the work on it.
#pragma once

#include <memory>

#include "ort/c_api/values.h"
#include "ort/host/loader/factory.h"

struct OrtSyncStream {
  OrtSyncStream(std::shared_ptr<lissom::ort::Factory> maker, OrtSyncStreamImpl* made,
                const OrtMemoryInfo& served);
  OrtSyncStream(const OrtSyncStream&) = delete;
  OrtSyncStream& operator=(const OrtSyncStream&) = delete;
  ~OrtSyncStream();

  /// Returns once all that has been queued is done. Throws what went wrong there.
  void wait();

  const std::shared_ptr<lissom::ort::Factory> factory;
  OrtSyncStreamImpl* const plugin;
  const OrtMemoryInfo& memory;
  uint64_t waits = 0;
};

namespace lissom::ort {

/// An OrtMemoryDevice is an OrtMemoryInfo of which only the place counts.
inline const OrtMemoryDevice* place_of(const OrtMemoryInfo& memory) {
  return reinterpret_cast<const OrtMemoryDevice*>(&memory);
}

inline const OrtMemoryInfo& memory_at(const OrtMemoryDevice* place) {
  return *reinterpret_cast<const OrtMemoryInfo*>(place);
}

/// While it lives, its thread allocates and copies in order with a stream.
class StreamScope {
 public:
  /// The stream may be null.
  explicit StreamScope(OrtSyncStream* stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

  /// The thread's stream for a plug-in's memory, or null.
  static OrtSyncStream* find(const Factory& factory, const OrtMemoryInfo& memory);
  /// Whether another of the thread's streams works on the same memory, and so would not see this one's order.
  static bool has_rival(const OrtSyncStream& stream);
  /// Waits for the thread's streams that work on this memory, but for `own`, which may be null.
  static void wait_for_others(const OrtMemoryInfo& memory, const OrtSyncStream* own);

 private:
  OrtSyncStream* stream_;
  StreamScope* outer_;
};

class DeviceMemory final : public AbiDevice {
 public:
  DeviceMemory(std::shared_ptr<Factory> factory, std::shared_ptr<OrtAllocator> allocator,
               const OrtMemoryInfo& info);

  /// With the allocator that all sessions share.
  static std::shared_ptr<const DeviceMemory> shared(const std::shared_ptr<Factory>& factory,
                                                    const OrtMemoryInfo& info);

  const std::string& provider() const override { return factory_->name; }
  bool is_same(const Device& other) const override;
  Value allocate(ElementType type, const Shape& shape) const override;
  void copy(const Value& source, const Value& target) const override;

  OrtAllocator* allocator() const { return allocator_.get(); }
  OrtSyncStream* stream() const { return StreamScope::find(*factory_, memory); }

 private:
  std::shared_ptr<Factory> factory_;
  std::shared_ptr<OrtAllocator> allocator_;
};

}  // namespace lissom::ort
