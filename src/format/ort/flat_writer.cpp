#include "format/ort/flat_writer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace lissom {
namespace {

constexpr size_t max_alignment = 64;

void put_number(std::string& bytes, size_t position, uint64_t number, size_t size) {
  for (size_t i = 0; i < size; ++i) bytes[position + i] = static_cast<char>(number >> 8 * i);
}

}  // namespace

FlatRef FlatWriter::text(std::string_view text) {
  if (const auto found = texts_.find(text); found != texts_.end()) return found->second;
  const std::string owned(text);
  align(owned.size() + 1, 4);
  prepend({owned.c_str(), owned.size() + 1});
  return texts_[owned] = end_vector(owned.size());
}

FlatRef FlatWriter::bytes(Tensor tensor) {
  const size_t size = tensor.byte_size();
  align(size, size < max_alignment ? 8 : max_alignment);
  grow(size);
  pieces_.back().tensor = std::move(tensor);
  pieces_.emplace_back();
  return end_vector(size);
}

FlatRef FlatWriter::list(std::span<const FlatRef> items) {
  align(0, 4);
  for (size_t i = items.size(); i-- > 0;) prepend(items[i]);
  return end_vector(items.size());
}

// A table starts with the signed distance back to its layout: two sizes, then an offset for each slot.
FlatRef FlatWriter::table(std::initializer_list<FlatField> fields) {
  std::string layout(4, '\0');
  SmallVector<size_t, 16> offsets;  // 0 for a field that is left out
  size_t size = 4, alignment = 4;
  for (const FlatField& field : fields) {
    offsets.push_back(field.is_offset && !field.bits ? 0 : size + -size % field.size);
    if (!offsets.back()) continue;
    size = offsets.back() + field.size;
    alignment = std::max(alignment, field.size);
    layout.resize(std::max<size_t>(layout.size(), 6 + 2 * field.slot));
    put_number(layout, 4 + 2 * field.slot, offsets.back(), 2);
  }
  put_number(layout, 0, layout.size(), 2);
  put_number(layout, 2, size, 2);
  uint32_t& layout_start = layouts_[layout];
  if (!layout_start) {
    align(0, 2);
    prepend(layout);
    layout_start = size_;
  }

  align(size, alignment);
  const uint64_t start = size_ + size;
  std::string content(size, '\0');
  put_number(content, 0, layout_start - start, 4);
  const size_t* offset = offsets.data();
  for (const FlatField& field : fields) {
    if (*offset)
      put_number(content, *offset, field.is_offset ? start - *offset - field.bits : field.bits, field.size);
    ++offset;
  }
  prepend(content);
  return FlatRef{size_};
}

void FlatWriter::finish(FlatRef root, std::string_view identifier,
                        FunctionRef<void(std::string_view)> write) {
  align(8, max_alignment);
  prepend(identifier);
  prepend(root);
  for (; !pieces_.empty(); pieces_.pop_back()) {
    auto& [reversed, tensor] = pieces_.back();
    if (tensor.size() > 0) write({static_cast<const char*>(tensor.data()), tensor.byte_size()});
    std::ranges::reverse(reversed);
    write(reversed);
  }
}

FlatRef FlatWriter::end_vector(size_t count) {
  prepend(count, 4);
  return FlatRef{size_};
}

void FlatWriter::align(uint64_t size, size_t alignment) {
  prepend(std::string(static_cast<size_t>(-(size_ + size) % alignment), '\0'));
}

void FlatWriter::prepend(std::string_view bytes) {
  grow(bytes.size());
  pieces_.back().reversed.append(bytes.rbegin(), bytes.rend());
}

void FlatWriter::prepend(uint64_t number, size_t size) {
  std::string bytes(size, '\0');
  put_number(bytes, 0, number, size);
  prepend(bytes);
}

void FlatWriter::prepend(FlatRef object) { prepend(size_ + 4 - static_cast<uint32_t>(object), 4); }

void FlatWriter::grow(uint64_t bytes) {
  check(size_ + bytes < INT32_MAX,
        "the model is too large for the .ort format's limit of 2 GB: save it as ONNX");
  size_ += static_cast<uint32_t>(bytes);
}

}  // namespace lissom
