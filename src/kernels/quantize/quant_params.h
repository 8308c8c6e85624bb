// How 8-bit values stand for real numbers.
#pragma once

#include <cstdint>

namespace lissom {

/// A quantised value q stands for (q - zero_point) * scale. Here q counts from its type's least value, so
/// from 0 to 255 even if it is stored as signed.
struct QuantParams {
  float scale = 1;
  int32_t zero_point = 0;
  bool is_signed = false;
  /// Encoding saturates to this range.
  int32_t low = 0;
  int32_t high = 255;

  bool operator==(const QuantParams&) const = default;
};

}  // namespace lissom
