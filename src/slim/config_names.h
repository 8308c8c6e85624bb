// The words that the reader and the writer of required_operators.config share.
#pragma once

#include <string_view>

#include "lissom/element_type.h"

namespace lissom::slim {

inline constexpr std::string_view default_domain = "ai.onnx";
inline constexpr std::string_view allowed_types_directive = "!globally_allowed_types";
inline constexpr std::string_view all_operators_directive = "!no_ops_specified_means_all_ops_are_required";

/// ONNX Runtime's C++ name for a type. ONNX's name serves for those that it lacks.
inline std::string_view config_name(ElementType type) {
  using enum ElementType;
  switch (type) {
    case u8: return "uint8_t";
    case i8: return "int8_t";
    case u16: return "uint16_t";
    case i16: return "int16_t";
    case u32: return "uint32_t";
    case i32: return "int32_t";
    case u64: return "uint64_t";
    case i64: return "int64_t";
    case string: return "std::string";
    case f16: return "MLFloat16";
    case bf16: return "BFloat16";
    case f8e4m3fn: return "Float8E4M3FN";
    case f8e4m3fnuz: return "Float8E4M3FNUZ";
    case f8e5m2: return "Float8E5M2";
    case f8e5m2fnuz: return "Float8E5M2FNUZ";
    case u4: return "UInt4x2";
    case i4: return "Int4x2";
    default: return name_of(type);
  }
}

}  // namespace lissom::slim
