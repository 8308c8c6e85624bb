#include "base/memory/mapped_file.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/memory/allocation.h"
#include "base/memory/shared_blocks.h"
#include "base/os/os.h"

namespace lissom {

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path, bool may_change) {
  check(path.find('\0') == std::string::npos, "the path '{}' goes on after a null character", path.c_str());
  const std::shared_ptr<MappedFile> file(new MappedFile(may_change), Unmap());
  os::FileView view = os::map_file(path);
  file->bytes_ = view.bytes;
  file->version_ = std::move(view.version);
  return file;
}

std::shared_ptr<const MappedFile> MappedFile::of_owner(const std::shared_ptr<const void>& owner) {
  return std::get_deleter<Unmap>(owner) ? std::static_pointer_cast<const MappedFile>(owner) : nullptr;
}

void MappedFile::Unmap::operator()(const MappedFile* file) const {
  os::unmap_file(file->bytes_);
  delete file;
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  // A fault also maps the neighbouring pages, so release by whole blocks of that size.
  constexpr size_t block = 64 << 10;
  const auto offset = static_cast<size_t>(range.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const size_t end = std::min(bytes_.size(), (offset + range.size() + block - 1) / block * block);
  os::release_file_pages(bytes_.subspan(begin, end - begin));
}

std::shared_ptr<const void> MappedFile::shared_copy(std::span<const std::byte> range,
                                                    const std::string& key) const {
  const auto for_all_pieces = [&](const auto& visit) {
    constexpr size_t longest = size_t{1} << 20;
    for (size_t offset = 0; offset < range.size(); offset += longest) {
      const std::span piece = range.subspan(offset, std::min(longest, range.size() - offset));
      const bool goes_on = visit(offset, piece);
      release(piece);
      if (!goes_on) return false;
    }
    return true;
  };
  const auto is_current = [&](const void* copy) {
    return for_all_pieces([&](size_t offset, std::span<const std::byte> piece) {
      return std::memcmp(static_cast<const std::byte*>(copy) + offset, piece.data(), piece.size()) == 0;
    });
  };
  return share_block(key, is_current, [&] {
    std::shared_ptr<void> copy = (range.size() < huge_page_size ? allocate : allocate_pages)(range.size());
    for_all_pieces([&](size_t offset, std::span<const std::byte> piece) {
      std::memcpy(static_cast<std::byte*>(copy.get()) + offset, piece.data(), piece.size());
      return true;
    });
    return copy;
  });
}

}  // namespace lissom
