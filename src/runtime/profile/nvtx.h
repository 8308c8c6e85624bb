// Ranges for NVIDIA's profilers, such as Nsight Systems. A profiler attaches by naming its library in an
// environment variable, so nothing is linked, and without one nothing is done.
#pragma once

#include <string_view>

namespace lissom {

struct Nvtx {
  /// Begins the range "kind name" on this thread, in the domain "Lissom".
  void (*push)(std::string_view kind, std::string_view name);
  void (*pop)();
};

/// Looks for the profiler on the first call. Null if there is none. A slim build may lack this.
const Nvtx* attach_nvtx();

class NvtxRange {
 public:
  NvtxRange(const Nvtx& nvtx, std::string_view kind, std::string_view name) : nvtx_(nvtx) {
    nvtx.push(kind, name);
  }
  ~NvtxRange() { nvtx_.pop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;

 private:
  const Nvtx& nvtx_;
};

}  // namespace lissom
