// How 8-bit codes stand for real numbers.
#pragma once

#include <cstdint>

namespace lissom {

/// A code stands for (code - zero) * scale. Here codes count from their type's least value, so from 0 to
/// 255 even if they are stored as signed.
struct QuantParams {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;
  /// Encoding saturates to this range.
  int32_t low = 0;
  int32_t high = 255;

  bool operator==(const QuantParams&) const = default;
};

}  // namespace lissom
