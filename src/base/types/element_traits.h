// Sets of element types.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

#include "lissom/element_type.h"

namespace lissom {

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(std::initializer_list<ElementType> types) {
    for (const ElementType type : types) bits_ |= uint32_t{1} << static_cast<int>(type);
  }

  constexpr bool contains(ElementType type) const { return (bits_ >> static_cast<int>(type)) & 1; }
  /// The one type in the set, or `undefined` if it has none or several.
  constexpr ElementType only() const {
    return std::has_single_bit(bits_) ? static_cast<ElementType>(std::countr_zero(bits_))
                                      : ElementType::undefined;
  }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

namespace types {
using enum ElementType;
inline constexpr TypeSet floats{f16, bf16, f32, f64};
inline constexpr TypeSet narrow_floats{f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz,
                                       f8e8m0,   f6e2m3,     f6e3m2, f4e2m1};
inline constexpr TypeSet signed_integers{i8, i16, i32, i64};
inline constexpr TypeSet unsigned_integers{u8, u16, u32, u64};
inline constexpr TypeSet narrow_integers{i4, u4, i2, u2};
inline constexpr TypeSet integers = signed_integers | unsigned_integers;
inline constexpr TypeSet numbers = floats | integers;
inline constexpr TypeSet all =
    numbers | narrow_floats | narrow_integers | TypeSet{boolean, string, complex64, complex128};
}  // namespace types

/// Bits per element in a file: less than 8 for the types that ONNX packs.
int bit_width(ElementType type);

/// The type with this ONNX number. Throws if there is none.
ElementType element_type_from(int64_t number);

}  // namespace lissom
