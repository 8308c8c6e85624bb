#include "format/onnx/proto_writer.h"

#include <bit>

#include "format/onnx/protobuf.h"

namespace lissom {
namespace {

uint64_t tag(uint32_t field, WireType type) { return uint64_t{field} << 3 | static_cast<uint8_t>(type); }

}  // namespace

ProtoWriter::ProtoWriter() = default;
ProtoWriter::ProtoWriter(ProtoWriter&&) noexcept = default;
ProtoWriter::~ProtoWriter() = default;

void ProtoWriter::integer(uint32_t field, int64_t value) {
  varint(tag(field, WireType::varint));
  varint(static_cast<uint64_t>(value));
}

void ProtoWriter::real(uint32_t field, float value) {
  varint(tag(field, WireType::fixed32));
  for (int shift = 0; shift < 32; shift += 8)
    text_ += static_cast<char>(std::bit_cast<uint32_t>(value) >> shift);
}

void ProtoWriter::text(uint32_t field, std::string_view value) {
  delimit(field, value.size());
  text_ += value;
}

void ProtoWriter::bytes(uint32_t field, const Tensor& value) {
  delimit(field, value.byte_size());
  references_.push_back({text_.size(), value});
}

void ProtoWriter::message(uint32_t field, const ProtoWriter& value) {
  delimit(field, value.size());
  for (const auto& [position, tensor] : value.references_)
    references_.push_back({text_.size() + position, tensor});
  text_ += value.text_;
}

uint64_t ProtoWriter::size() const {
  uint64_t size = text_.size();
  for (const Reference& reference : references_) size += reference.tensor.byte_size();
  return size;
}

void ProtoWriter::emit(FunctionRef<void(std::string_view)> sink) const {
  const std::string_view text = text_;
  size_t done = 0;
  for (const auto& [position, tensor] : references_) {
    sink(text.substr(done, position - done));
    sink({static_cast<const char*>(tensor.data()), tensor.byte_size()});
    done = position;
  }
  sink(text.substr(done));
}

void ProtoWriter::varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) text_ += static_cast<char>(value | 0x80);
  text_ += static_cast<char>(value);
}

void ProtoWriter::delimit(uint32_t field, uint64_t length) {
  varint(tag(field, WireType::delimited));
  varint(length);
}

}  // namespace lissom
