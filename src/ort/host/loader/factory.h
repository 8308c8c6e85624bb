// One provider of a loaded plug-in.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/function.h"
#include "lissom/ort_ep_api.h"
#include "ort/c_api/devices.h"

struct OrtDeviceEpIncompatibilityDetails {
  uint32_t reasons = 0;
  int32_t code = 0;
  std::string notes;
};

namespace lissom::ort {

inline constexpr auto provider_failure = static_cast<ErrorCode>(ORT_EP_FAIL);

/// Calls a plug-in. What it reports or throws becomes an Error with its code: "WHO failed WHAT: its message".
void call_plugin(std::string_view who, std::string_view what, FunctionRef<OrtStatus*()> call);

/// A member of one of a plug-in's structures, or null if the plug-in is older than the member.
template <class Structure, class Member>
Member member_since(uint32_t version, const Structure* structure, Member Structure::* member) {
  return structure->ort_version_supported >= version ? structure->*member : nullptr;
}

/// Whatever a plug-in makes holds its factory, which is released with the last of them.
class Factory : public std::enable_shared_from_this<Factory> {
 public:
  Factory(OrtEpFactory* plugin, ReleaseEpApiFactoryFn release, std::string library);
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;
  ~Factory();

  /// The factory behind a device that is not the CPU provider's. Throws if it has been unregistered.
  static std::shared_ptr<Factory> of(const OrtEpDevice& device);

  /// Offers it the machine's hardware.
  void find_devices();
  OrtDeviceEpIncompatibilityDetails objection_to(const OrtHardwareDevice& hardware) const;

  void call(std::string_view what, FunctionRef<OrtStatus*()> call) const { call_plugin(name, what, call); }

  /// Owns an allocator of the plug-in's, and keeps `maker` until it has been released. Null stays null.
  std::shared_ptr<OrtAllocator> adopt(OrtAllocator* allocator, std::shared_ptr<const void> maker = {});
  /// The allocator that all share. It lasts as long as the factory, and is null if there is none.
  OrtAllocator* shared_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options = nullptr);
  /// Throws if the plug-in cannot copy.
  OrtDataTransferImpl& transfer();

  /// Held while a provider that cannot be used from two threads at once is. All such share one lock, so no
  /// order of sessions can deadlock.
  std::unique_lock<std::recursive_mutex> exclusive_use() const;

  OrtEpFactory* const plugin;
  const std::string library;
  const std::string name;
  std::string version;
  std::vector<const OrtEpDevice*> devices;  // never freed: callers keep them
  std::string problem;                      // why there are none
  std::atomic<bool> is_concurrent = false;  // once a session has learned so

 private:
  ReleaseEpApiFactoryFn release_;
  std::mutex mutex_;
  OrtDataTransferImpl* transfer_ = nullptr;
  std::vector<std::pair<const OrtMemoryInfo*, OrtAllocator*>> allocators_;
};

}  // namespace lissom::ort
