// Reading FlatBuffers, with every access checked against the buffer's bounds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace lissom {

class FlatList;
class FlatTable;

/// Whatever is malformed throws `invalid_protobuf`, ONNX Runtime's code for a file that it cannot parse.
class FlatBuffer {
 public:
  explicit FlatBuffer(std::span<const std::byte> bytes);

  FlatTable root();

 private:
  friend class FlatList;
  friend class FlatTable;

  std::span<const std::byte> range(uint64_t position, uint64_t size) const;
  uint64_t number(uint64_t position, size_t size) const;
  /// Where the offset at `position` leads.
  uint64_t follow(uint64_t position) const;
  void spend(uint64_t bytes);

  std::span<const std::byte> bytes_;
  /// What may still be visited. Offsets can share a target, so a small buffer can stand for a vast tree.
  uint64_t budget_;
};

/// A vector or a string. An absent one is empty.
class FlatList {
 public:
  FlatList() = default;
  FlatList(FlatBuffer& buffer, uint64_t position, size_t item_size);

  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const;
  std::string_view chars() const;

  // The item at an index below size().
  uint64_t number(size_t index) const;
  std::string_view text(size_t index) const;
  FlatTable table(size_t index) const;

 private:
  FlatBuffer* buffer_ = nullptr;
  uint64_t start_ = 0;
  size_t item_size_ = 1;
  size_t size_ = 0;
};

/// Fields go by their slot. An absent field is zero or empty, and so are all those of an absent table.
class FlatTable {
 public:
  FlatTable() = default;
  FlatTable(FlatBuffer& buffer, uint64_t position);

  explicit operator bool() const { return buffer_ != nullptr; }
  bool has(int slot) const { return field(slot) != 0; }

  /// The bits of a scalar of `size` bytes.
  uint64_t number(int slot, size_t size) const;
  std::string_view text(int slot) const;
  FlatTable table(int slot) const;
  /// Strings and tables are listed as offsets, of four bytes.
  FlatList list(int slot, size_t item_size = 4) const;

 private:
  /// The field's position, or 0.
  uint64_t field(int slot) const;

  FlatBuffer* buffer_ = nullptr;
  uint64_t position_ = 0;
  uint64_t slots_ = 0;  // where the fields' offsets lie
  int slot_count_ = 0;
};

}  // namespace lissom
