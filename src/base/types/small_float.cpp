#include "base/types/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace lissom {
namespace {

constexpr int double_mantissa_bits = 52;
constexpr int double_bias = 1023;
constexpr uint64_t double_leading_one = uint64_t{1} << double_mantissa_bits;

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + double_bias) << double_mantissa_bits);
}

int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> double_mantissa_bits) - double_bias;
}

}  // namespace

SmallFloat::SmallFloat(ElementType type, ConvertOptions options) : options_(options) {
  using enum ElementType;
  struct Format {
    ElementType type;
    uint8_t exponent_bits, mantissa_bits, bias;
    Specials specials;
    uint16_t largest;
  };
  static constexpr Format formats[] = {
      {f16, 5, 10, 15, Specials::ieee, 0x7bff},
      {bf16, 8, 7, 127, Specials::ieee, 0x7f7f},
      {f8e4m3fn, 4, 3, 7, Specials::top_is_nan, 0x7e},
      {f8e4m3fnuz, 4, 3, 8, Specials::minus_zero_is_nan, 0x7f},
      {f8e5m2, 5, 2, 15, Specials::ieee, 0x7b},
      {f8e5m2fnuz, 5, 2, 16, Specials::minus_zero_is_nan, 0x7f},
      {f8e8m0, 8, 0, 127, Specials::powers_of_two, 0xfe},
      {f6e2m3, 2, 3, 1, Specials::none, 0x1f},
      {f6e3m2, 3, 2, 3, Specials::none, 0x1f},
      {f4e2m1, 2, 1, 1, Specials::none, 0x7},
  };
  const Format& format = *std::ranges::find(formats, type, &Format::type);
  specials_ = format.specials;
  mantissa_bits_ = format.mantissa_bits;
  bias_ = format.bias;
  sign_ = uint32_t{1} << (format.exponent_bits + format.mantissa_bits);
  largest_ = format.largest;
  if (type == f16 || type == bf16) options_.saturate = false;
  if (specials_ == Specials::none) options_.saturate = true;
}

double SmallFloat::decode(uint32_t code) const {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (specials_ == Specials::minus_zero_is_nan && code == sign_) return nan;
  const uint32_t bits = code & (sign_ - 1);
  const int exponent = static_cast<int>(bits >> mantissa_bits_);
  const uint32_t leading_one = uint32_t{1} << mantissa_bits_;
  double magnitude;
  if (bits > largest_) {
    magnitude = specials_ == Specials::ieee && bits == largest_ + 1 ? HUGE_VAL : nan;
  } else if (exponent == 0 && specials_ != Specials::powers_of_two) {
    magnitude = bits * power_of_two(1 - bias_ - mantissa_bits_);
  } else {
    magnitude = (leading_one | (bits & (leading_one - 1))) * power_of_two(exponent - bias_ - mantissa_bits_);
  }
  return code & sign_ ? -magnitude : magnitude;
}

uint32_t SmallFloat::encode(double value) const {
  if (specials_ == Specials::powers_of_two) return encode_power_of_two(value);
  const uint32_t sign = std::signbit(value) ? sign_ : 0;
  if (std::isnan(value)) {
    switch (specials_) {
      case Specials::ieee: return sign | (largest_ + 1) | (uint32_t{1} << (mantissa_bits_ - 1));
      case Specials::top_is_nan: return sign | (largest_ + 1);
      default: return sign_;
    }
  }

  // Subnormals share the exponent of the smallest normal number. A mantissa that rounds up to the next
  // power of two carries into the exponent field.
  const double magnitude = std::fabs(value);
  const int exponent = exponent_of(magnitude);
  const int coded_exponent = std::max(exponent, 1 - bias_);
  const int dropped = std::min(double_mantissa_bits - mantissa_bits_ + coded_exponent - exponent, 63);
  const uint64_t mantissa = double_leading_one | (std::bit_cast<uint64_t>(magnitude) % double_leading_one);
  const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded = (mantissa + below_half + ((mantissa >> dropped) & 1)) >> dropped;
  uint32_t bits =
      (static_cast<uint32_t>(coded_exponent + bias_ - 1) << mantissa_bits_) + static_cast<uint32_t>(rounded);

  if (bits > largest_) bits = options_.saturate ? largest_ : largest_ + 1;  // then infinity or NaN
  return bits == 0 && specials_ == Specials::minus_zero_is_nan ? 0 : sign | bits;
}

uint32_t SmallFloat::encode_power_of_two(double value) const {
  const uint32_t nan = largest_ + 1;
  if (std::isnan(value)) return nan;
  // A negative number underflows, and one above the largest overflows, whichever way it would round.
  const double magnitude = value <= 0 ? 0 : value > power_of_two(bias_) ? HUGE_VAL : value;
  int exponent = exponent_of(magnitude);
  const uint64_t fraction = std::bit_cast<uint64_t>(magnitude) % double_leading_one;
  if (options_.rounding == ConvertOptions::Rounding::up) exponent += fraction != 0;
  if (options_.rounding == ConvertOptions::Rounding::nearest) exponent += fraction >= double_leading_one / 2;
  const int clamped = std::clamp(exponent, -bias_, bias_);
  return clamped == exponent || options_.saturate ? static_cast<uint32_t>(clamped + bias_) : nan;
}

}  // namespace lissom
