// What the fuzzers have in common. The only way for one to fail on its input is lissom::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

#include "base/function.h"
#include "base/memory/source.h"
#include "lissom/error.h"

namespace lissom::fuzz {

inline constexpr size_t memory_limit = 16 << 20;

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Whether the work ended without an Error.
inline bool succeeds(FunctionRef<void()> work) {
  const MemorySource source = {.limit = std::make_shared<MemoryLimit>(memory_limit)};
  const MemorySource::Scope limited(source);
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

inline void require(bool condition, const char* promise) {
  if (condition) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace lissom::fuzz

/// Makes a function of a std::string_view the program's target.
#if defined(LISSOM_ONLY_COMPILED)
#define LISSOM_FUZZ(function) [[maybe_unused]] constexpr auto function##_target = lissom::fuzz::function
#else
#define LISSOM_FUZZ(function)                                               \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    lissom::fuzz::function({reinterpret_cast<const char*>(data), size});    \
    return 0;                                                               \
  }                                                                         \
  static_assert(true)
#endif
