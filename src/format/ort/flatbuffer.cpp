#include "format/ort/flatbuffer.h"

#include "base/check.h"

namespace lissom {

// Real files share only names, and are visited about once over.
FlatBuffer::FlatBuffer(std::span<const std::byte> bytes)
    : bytes_(bytes), budget_(uint64_t{bytes.size()} * 16 + (1 << 20)) {}

FlatTable FlatBuffer::root() { return {*this, follow(0)}; }

std::span<const std::byte> FlatBuffer::range(uint64_t position, uint64_t size) const {
  if (position > bytes_.size() || size > bytes_.size() - position) {
    fail(ErrorCode::invalid_protobuf, "it is truncated or damaged: it has {} bytes, and refers to {} at {}",
         bytes_.size(), size, static_cast<int64_t>(position));
  }
  return bytes_.subspan(static_cast<size_t>(position), static_cast<size_t>(size));
}

uint64_t FlatBuffer::number(uint64_t position, size_t size) const {
  const std::span<const std::byte> bytes = range(position, size);
  uint64_t bits = 0;
  while (size--) bits = bits << 8 | static_cast<uint64_t>(bytes[size]);
  return bits;
}

uint64_t FlatBuffer::follow(uint64_t position) const { return position + number(position, 4); }

void FlatBuffer::spend(uint64_t bytes) {
  if (bytes > budget_) fail(ErrorCode::invalid_protobuf, "it is damaged: its parts repeat too often");
  budget_ -= bytes;
}

FlatList::FlatList(FlatBuffer& buffer, uint64_t position, size_t item_size)
    : buffer_(&buffer),
      start_(position + 4),
      item_size_(item_size),
      size_(static_cast<size_t>(buffer.number(position, 4))) {
  buffer.spend(bytes().size());
}

std::span<const std::byte> FlatList::bytes() const {
  return size_ ? buffer_->range(start_, uint64_t{size_} * item_size_) : std::span<const std::byte>();
}

std::string_view FlatList::chars() const { return {reinterpret_cast<const char*>(bytes().data()), size_}; }

uint64_t FlatList::number(size_t index) const {
  return buffer_->number(start_ + index * item_size_, item_size_);
}

std::string_view FlatList::text(size_t index) const {
  return FlatList(*buffer_, buffer_->follow(start_ + index * 4), 1).chars();
}

FlatTable FlatList::table(size_t index) const { return {*buffer_, buffer_->follow(start_ + index * 4)}; }

// A table starts with the signed distance back to its layout: two sizes, then an offset for each slot.
FlatTable::FlatTable(FlatBuffer& buffer, uint64_t position) : buffer_(&buffer), position_(position) {
  const uint64_t layout = position - static_cast<uint64_t>(static_cast<int32_t>(buffer.number(position, 4)));
  slots_ = layout + 4;
  slot_count_ = static_cast<int>(buffer.number(layout, 2)) / 2 - 2;
  buffer.spend(16);
}

uint64_t FlatTable::field(int slot) const {
  const uint64_t offset = slot < slot_count_ ? buffer_->number(slots_ + uint64_t{2} * slot, 2) : 0;
  return offset ? position_ + offset : 0;
}

uint64_t FlatTable::number(int slot, size_t size) const {
  const uint64_t position = field(slot);
  return position ? buffer_->number(position, size) : 0;
}

std::string_view FlatTable::text(int slot) const { return list(slot, 1).chars(); }

FlatTable FlatTable::table(int slot) const {
  const uint64_t position = field(slot);
  return position ? FlatTable(*buffer_, buffer_->follow(position)) : FlatTable();
}

FlatList FlatTable::list(int slot, size_t item_size) const {
  const uint64_t position = field(slot);
  return position ? FlatList(*buffer_, buffer_->follow(position), item_size) : FlatList();
}

}  // namespace lissom
