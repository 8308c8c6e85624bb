// GGUF's block formats.
#pragma once

#include <cstdint>
#include <string_view>

namespace lissom {

struct GgufFormat {
  struct Fields;
  struct Eight;

  /// Of consecutive blocks.
  void decode(float* target, const uint8_t* blocks, int64_t count) const;

  char name[8];
  int16_t elements;  // of a block
  int16_t bytes;
  /// A block's elements from `first` on, which is a multiple of 8.
  Eight (*eight)(Fields, unsigned first);
};

/// By a name such as "q4_0". Null if there is none.
const GgufFormat* find_gguf_format(std::string_view name);

}  // namespace lissom
