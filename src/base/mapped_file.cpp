#include "base/mapped_file.h"

#include <algorithm>
#include <atomic>

#include "base/check.h"
#include "base/os.h"

namespace lissom {

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  check(path.find('\0') == std::string::npos, "the path '{}' goes on after a null character", path.c_str());
  auto file = std::make_shared<MappedFile>();
  const os::FileView view = os::map_file(path);
  file->bytes_ = view.bytes;
  // Within one tick of the file system's clock, the file could change again and keep its time.
  static std::atomic<size_t> unsettled_files{0};
  file->identity_ = format_text("{}:{}", view.version, view.settled ? 0 : ++unsettled_files);
  return file;
}

MappedFile::~MappedFile() { os::unmap_file(bytes_); }

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  // A fault also maps the neighbouring pages, so release by whole blocks of that size.
  constexpr size_t block = 64 << 10;
  const auto offset = static_cast<size_t>(range.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const size_t end = std::min(bytes_.size(), (offset + range.size() + block - 1) / block * block);
  os::release_file_pages(bytes_.subspan(begin, end - begin));
}

}  // namespace lissom
