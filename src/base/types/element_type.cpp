#include "base/check.h"
#include "base/types/element_traits.h"

namespace lissom {
namespace {

struct TypeRow {
  char name[15];
  uint8_t bits;
};

constexpr TypeRow type_rows[element_type_count] = {
    {"undefined", 0},      {"float", 32},     {"uint8", 8},
    {"int8", 8},           {"uint16", 16},    {"int16", 16},
    {"int32", 32},         {"int64", 64},     {"string", 8 * sizeof(std::string_view)},
    {"bool", 8},           {"float16", 16},   {"double", 64},
    {"uint32", 32},        {"uint64", 64},    {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16},  {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8}, {"float8e5m2", 8}, {"float8e5m2fnuz", 8},
    {"uint4", 4},          {"int4", 4},       {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},      {"int2", 2},
    {"float6e2m3", 6},     {"float6e3m2", 6},
};

}  // namespace

int bit_width(ElementType type) { return type_rows[static_cast<int>(type)].bits; }

size_t size_of(ElementType type) { return (bit_width(type) + 7) / 8; }

std::string_view name_of(ElementType type) { return type_rows[static_cast<int>(type)].name; }

ElementType element_type_from(int64_t number) {
  check(number > 0 && number < element_type_count, "{} is not the number of an element type", number);
  return static_cast<ElementType>(number);
}

}  // namespace lissom
