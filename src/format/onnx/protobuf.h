// Reading the protobuf wire format, with every access checked against the message's bounds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/function.h"

namespace lissom {

using Bytes = std::span<const std::byte>;

enum class WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

/// A cursor over the fields of one message. Whatever is malformed throws `invalid_protobuf`.
class ProtoMessage {
 public:
  explicit ProtoMessage(Bytes bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  /// Moves to the next field, if there is one. The contents of a delimited field are not touched.
  bool next();

  uint32_t field() const { return field_; }
  WireType wire_type() const { return wire_type_; }

  // The current field's value. Each throws if the field has another wire type.
  int64_t integer() const;
  float real() const;
  Bytes bytes() const;
  std::string_view text() const;

  /// Visits the bits of each number in the current field, which is packed or holds just one.
  void for_each_number(WireType encoding, FunctionRef<void(uint64_t)> visit) const;

 private:
  void require(WireType type) const;
  [[gnu::always_inline]] inline uint64_t take_varint();
  [[gnu::always_inline]] inline uint64_t take_number(WireType encoding);
  [[gnu::always_inline]] inline Bytes take_bytes(uint64_t count);

  const std::byte* next_;
  const std::byte* end_;
  uint32_t field_ = 0;
  WireType wire_type_ = WireType::varint;
  uint64_t number_ = 0;
  Bytes bytes_;
};

}  // namespace lissom
