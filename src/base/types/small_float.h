// One codec for every floating-point type of 16 bits or fewer.
#pragma once

#include <cstdint>

#include "base/types/convert.h"

namespace lissom {

class SmallFloat {
 public:
  /// For f16, bf16 or one of types::narrow_floats.
  explicit SmallFloat(ElementType type, ConvertOptions options = {});

  double decode(uint32_t code) const;
  /// Rounds to the nearest, with ties to even. A type without NaN turns it into zero.
  uint32_t encode(double value) const;

 private:
  /// Which codes are not numbers.
  enum class Specials : uint8_t {
    ieee,        // the top exponent holds infinity and the NaNs
    top_is_nan,  // no infinity; all ones is NaN
    minus_zero_is_nan,
    none,
    powers_of_two,  // no sign, no mantissa and no zero; all ones is NaN
  };

  uint32_t encode_power_of_two(double value) const;

  Specials specials_;
  ConvertOptions options_;
  int mantissa_bits_;
  int bias_;
  uint32_t sign_;
  uint32_t largest_;  // the code of the largest finite value
};

}  // namespace lissom
