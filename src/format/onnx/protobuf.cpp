#include "format/onnx/protobuf.h"

#include <bit>
#include <cstring>

#include "base/check.h"

namespace lissom {

namespace {

uint64_t little_endian_word(const std::byte* bytes) {
  uint32_t word;
  std::memcpy(&word, bytes, sizeof(word));
  return std::endian::native == std::endian::little ? word : __builtin_bswap32(word);
}

}  // namespace

bool ProtoMessage::next() {
  if (next_ == end_) return false;
  const uint64_t tag = take_varint();
  if (tag < 8 || tag > UINT32_MAX) fail(ErrorCode::invalid_protobuf, "a field has the invalid tag {}", tag);
  field_ = static_cast<uint32_t>(tag >> 3);
  wire_type_ = static_cast<WireType>(tag & 7);
  if (wire_type_ == WireType::delimited) {
    bytes_ = take_bytes(take_varint());
  } else {
    number_ = take_number(wire_type_);
  }
  return true;
}

int64_t ProtoMessage::integer() const {
  require(WireType::varint);
  return static_cast<int64_t>(number_);
}

float ProtoMessage::real() const {
  require(WireType::fixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(number_));
}

Bytes ProtoMessage::bytes() const {
  require(WireType::delimited);
  return bytes_;
}

std::string_view ProtoMessage::text() const {
  require(WireType::delimited);
  return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
}

void ProtoMessage::for_each_number(WireType encoding, FunctionRef<void(uint64_t)> visit) const {
  if (wire_type_ == encoding) return visit(number_);
  for (ProtoMessage packed(bytes()); packed.next_ != packed.end_;) visit(packed.take_number(encoding));
}

void ProtoMessage::require(WireType type) const {
  if (wire_type_ == type) [[likely]]
    return;
  fail(ErrorCode::invalid_protobuf, "field {} has wire type {}, not {}", field_, static_cast<int>(wire_type_),
       static_cast<int>(type));
}

uint64_t ProtoMessage::take_varint() {
  if (next_ != end_ && static_cast<uint8_t>(*next_) < 0x80) return static_cast<uint64_t>(*next_++);
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (next_ == end_) fail(ErrorCode::invalid_protobuf, "the data ends inside a number: it is truncated");
    const auto byte = static_cast<uint64_t>(*next_++);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  fail(ErrorCode::invalid_protobuf, "a number is longer than ten bytes");
}

uint64_t ProtoMessage::take_number(WireType encoding) {
  if (encoding == WireType::varint) return take_varint();
  if (encoding != WireType::fixed32 && encoding != WireType::fixed64) {
    fail(ErrorCode::invalid_protobuf, "field {} has the invalid wire type {}", field_,
         static_cast<int>(encoding));
  }
  const uint64_t low = little_endian_word(take_bytes(4).data());
  return encoding == WireType::fixed32 ? low : low | little_endian_word(take_bytes(4).data()) << 32;
}

Bytes ProtoMessage::take_bytes(uint64_t count) {
  const auto left = static_cast<size_t>(end_ - next_);
  if (count > left) {
    fail(ErrorCode::invalid_protobuf, "a field needs {} bytes but only {} are left: the data is truncated",
         count, left);
  }
  const Bytes bytes(next_, static_cast<size_t>(count));
  next_ += count;
  return bytes;
}

}  // namespace lissom
