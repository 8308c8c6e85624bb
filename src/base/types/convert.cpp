// Every element widens exactly to one of four lanes (f32, f64, i64, u64), and narrows from there with a
// single rounding.
#include "base/types/convert.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/check.h"
#include "base/types/element_traits.h"
#include "base/types/small_float.h"

namespace lissom {
namespace {

using enum ElementType;

/// Applies `function` to each element. Groups of a fixed size let the compiler use vectors.
template <class To, class From, int group = 1, class Function>
void map(void* target, const void* source, int64_t count, Function function) {
  auto* to = static_cast<std::byte*>(target);
  const auto* from = static_cast<const std::byte*>(source);
  for (; count >= group; count -= group, to += group * sizeof(To), from += group * sizeof(From)) {
    From in[group];
    To out[group];
    std::memcpy(in, from, sizeof in);
    for (int i = 0; i < group; ++i) out[i] = static_cast<To>(function(in[i]));
    std::memcpy(to, out, sizeof out);
  }
  if constexpr (group > 1) map<To, From>(to, from, count, function);
}

constexpr auto unchanged = [](auto value) { return value; };
constexpr auto is_nonzero = [](auto value) { return value != 0; };

/// `condition ? a : b` without a branch.
uint32_t choose(bool condition, uint32_t a, uint32_t b) {
  const uint32_t mask = 0 - static_cast<uint32_t>(condition);
  return (a & mask) | (b & ~mask);
}

constexpr uint32_t f32_infinity = 0x7f800000;
constexpr uint32_t f16_rebias = (127 - 15) << 23;

constexpr auto f16_to_f32_bits = [](uint16_t code) {
  const int32_t magnitude = code & 0x7fff;
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13) + f16_rebias;
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  const uint32_t bits = choose(magnitude < 0x400, subnormal, normal);
  return bits | choose(magnitude >= 0x7c00, f32_infinity, 0) | (uint32_t{code} & 0x8000) << 16;
};

constexpr auto f32_bits_to_f16 = [](uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffffff;
  // At 0.5 the last place of an f32 is that of an f16 subnormal, so the addition rounds.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
  const uint32_t normal = (magnitude - f16_rebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const uint32_t finite = choose(magnitude < f16_rebias + (1 << 23), subnormal, normal);
  const uint32_t special = choose(magnitude > f32_infinity, 0x7e00, 0x7c00);
  return choose(magnitude >= f16_rebias + (31 << 23), special, finite) | (bits >> 16 & 0x8000);
};

constexpr auto bf16_to_f32_bits = [](uint16_t code) { return uint32_t{code} << 16; };

constexpr auto f32_bits_to_bf16 = [](uint32_t bits) {
  return choose((bits & 0x7fffffff) > f32_infinity, bits | 0x400000, bits + 0x7fff + (bits >> 16 & 1)) >> 16;
};

/// The low bits of an integer, or of a float that is clamped to [Low's minimum, High's maximum].
template <class Low, class High>
constexpr auto low_bits = []<class T>(T value) -> uint64_t {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Low low = std::numeric_limits<Low>::min();
    constexpr High high = std::numeric_limits<High>::max();
    if (value >= static_cast<T>(high)) return high;
    if (value <= static_cast<T>(low)) return static_cast<uint64_t>(low);
    if (value != value) return 0;
    if (std::is_same_v<High, uint64_t> && value > 0) return static_cast<uint64_t>(value);
    return static_cast<uint64_t>(static_cast<int64_t>(value));
  } else {
    return static_cast<uint64_t>(value);
  }
};

/// A double that rounds to any small float as the value itself would: a long integer keeps one sticky bit
/// for all that it loses.
template <class T>
double to_double_for_rounding(T value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr T lost = 0x7ff;
    if (value / (T{1} << 53) != 0 && (value & lost)) value = (value & ~lost) | (lost + 1);
  }
  return static_cast<double>(value);
}

template <class Lane>
void narrow(void* target, ElementType type, const void* lanes, int64_t count, ConvertOptions options) {
  constexpr auto via_int32 = low_bits<int32_t, int32_t>;
  switch (type) {
    case f32: return map<float, Lane>(target, lanes, count, unchanged);
    case f64: return map<double, Lane>(target, lanes, count, unchanged);
    case boolean: return map<uint8_t, Lane>(target, lanes, count, is_nonzero);
    case i64: return map<uint64_t, Lane>(target, lanes, count, low_bits<int64_t, int64_t>);
    case u64: return map<uint64_t, Lane>(target, lanes, count, low_bits<int64_t, uint64_t>);
    case i32: return map<uint32_t, Lane>(target, lanes, count, via_int32);
    case u32: return map<uint32_t, Lane>(target, lanes, count, low_bits<int32_t, uint32_t>);
    case i16:
    case u16: return map<uint16_t, Lane>(target, lanes, count, via_int32);
    case i8:
    case u8: return map<uint8_t, Lane>(target, lanes, count, via_int32);
    case i4:
    case u4:
    case i2:
    case u2: {
      const int span = 1 << bit_width(type);
      const int lowest = type == i4 || type == i2 ? -span / 2 : 0;
      return map<uint8_t, Lane>(target, lanes, count, [&](Lane value) {
        const auto whole = static_cast<int32_t>(via_int32(value));
        return std::is_integral_v<Lane> || (whole >= lowest && whole < lowest + span) ? whole & (span - 1)
                                                                                      : 0;
      });
    }
    default: break;
  }
  const SmallFloat codec(type, options);
  const auto encode = [&](Lane value) { return codec.encode(to_double_for_rounding(value)); };
  if (size_of(type) == 2) return map<uint16_t, Lane>(target, lanes, count, encode);
  map<uint8_t, Lane>(target, lanes, count, encode);
}

/// A lane that holds every value of a type: where two do, the one nearer to the target.
ElementType lane_of(ElementType type, ElementType target) {
  constexpr TypeSet whole = types::integers | types::narrow_integers | TypeSet{boolean};
  if (type == f64 || type == u64) return type;
  return whole.contains(type) && (size_of(type) > 2 || whole.contains(target)) ? i64 : f32;
}

/// From integers of up to 16 bits, and booleans.
template <class Lane, int group>
void widen_short_integers(void* lanes, const void* source, ElementType type, int64_t count) {
  switch (type) {
    case i16: return map<Lane, int16_t>(lanes, source, count, unchanged);
    case u16: return map<Lane, uint16_t>(lanes, source, count, unchanged);
    case i8: return map<Lane, int8_t, group>(lanes, source, count, unchanged);
    case i4:
    case i2:
      return map<Lane, uint8_t>(lanes, source, count, [sign = 1 << (bit_width(type) - 1)](uint8_t bits) {
        return (bits ^ sign) - sign;
      });
    default: return map<Lane, uint8_t, group>(lanes, source, count, unchanged);
  }
}

/// For a type that is not the lane itself.
void widen(void* lanes, ElementType lane, const void* source, ElementType type, int64_t count) {
  switch (type) {
    case i32: return map<int64_t, int32_t>(lanes, source, count, unchanged);
    case u32: return map<int64_t, uint32_t>(lanes, source, count, unchanged);
    case f16: return map<uint32_t, uint16_t, 8>(lanes, source, count, f16_to_f32_bits);
    case bf16: return map<uint32_t, uint16_t, 8>(lanes, source, count, bf16_to_f32_bits);
    default: break;
  }
  if (lane == i64) return widen_short_integers<int64_t, 1>(lanes, source, type, count);
  if (!types::narrow_floats.contains(type))
    return widen_short_integers<float, 16>(lanes, source, type, count);
  const SmallFloat codec(type);
  map<float, uint8_t>(lanes, source, count, [&](uint8_t code) { return codec.decode(code); });
}

void convert_lanes(void* target, ElementType type, const void* lanes, ElementType lane, int64_t count,
                   ConvertOptions options) {
  switch (lane) {
    case f64: return narrow<double>(target, type, lanes, count, options);
    case i64: return narrow<int64_t>(target, type, lanes, count, options);
    case u64: return narrow<uint64_t>(target, type, lanes, count, options);
    default: break;
  }
  if (type == f16) return map<uint16_t, uint32_t, 8>(target, lanes, count, f32_bits_to_f16);
  if (type == bf16) return map<uint16_t, uint32_t, 8>(target, lanes, count, f32_bits_to_bf16);
  narrow<float>(target, type, lanes, count, options);
}

}  // namespace

void convert(void* target, ElementType target_type, const void* source, ElementType source_type,
             int64_t count, ConvertOptions options) {
  if (target_type == source_type) {
    if (count > 0) std::memmove(target, source, static_cast<size_t>(count) * size_of(source_type));
    return;
  }
  constexpr TypeSet unconvertible{undefined, string, complex64, complex128};
  check(!unconvertible.contains(source_type) && !unconvertible.contains(target_type),
        "{} cannot be converted to {}", source_type, target_type);

  const ElementType lane = lane_of(source_type, target_type);
  if (lane == source_type) return convert_lanes(target, target_type, source, lane, count, options);
  if (lane == target_type) return widen(target, lane, source, source_type, count);
  if (source_type == i32 && target_type == f32)
    return map<float, int32_t, 8>(target, source, count, unchanged);

  constexpr int64_t block = 256;
  uint64_t lanes[block];
  for (int64_t done = 0; done < count; done += block) {
    const int64_t length = std::min(block, count - done);
    widen(lanes, lane, static_cast<const std::byte*>(source) + done * size_of(source_type), source_type,
          length);
    convert_lanes(static_cast<std::byte*>(target) + done * size_of(target_type), target_type, lanes, lane,
                  length, options);
  }
}

Tensor converted(const Tensor& tensor, ElementType type) {
  const size_t alignment = std::min(size_of(type), alignof(uint64_t));
  if (tensor.type() == type &&
      (type == string || reinterpret_cast<uintptr_t>(tensor.data()) % alignment == 0))
    return tensor;
  Tensor result(type, tensor.shape());
  convert(result.data(), type, tensor.data(), tensor.type(), tensor.size());
  return result;
}

}  // namespace lissom
