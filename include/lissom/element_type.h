#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace lissom {

/// The type of a tensor's elements, numbered as in ONNX.
///
/// In memory, a type narrower than a byte takes one byte, in its low bits with the others zero. A
/// string is a std::string_view of text that the tensor keeps alive.
enum class ElementType : uint8_t {
  undefined = 0,
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  complex64 = 14,
  complex128 = 15,
  bf16 = 16,
  f8e4m3fn = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
  f6e2m3 = 27,
  f6e3m2 = 28,
};

inline constexpr int element_type_count = 29;

/// Bytes per element in memory.
size_t size_of(ElementType type);

/// The name in ONNX's type strings: "float", "int64", "float8e4m3fn".
std::string_view name_of(ElementType type);

/// The element type that the C++ type T stands for.
template <class T>
consteval ElementType element_type_of() {
  using enum ElementType;
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, std::string_view>) {
    return string;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<Plain>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else {
    static_assert(std::is_integral_v<Plain>, "no ONNX element type matches this C++ type");
    constexpr ElementType by_size[2][4] = {{u8, u16, u32, u64}, {i8, i16, i32, i64}};
    return by_size[std::is_signed_v<Plain>][sizeof(T) == 8 ? 3 : sizeof(T) / 2];
  }
}

}  // namespace lissom
