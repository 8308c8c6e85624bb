#include "base/mapped_file.h"

#include <algorithm>
#include <atomic>

#include "base/check.h"
#include "base/memory.h"
#include "base/os.h"

namespace lissom {

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path, bool copied) {
  check(path.find('\0') == std::string::npos, "the path '{}' goes on after a null character", path.c_str());
  auto file = std::make_shared<MappedFile>();
  const os::FileView view = os::map_file(path);
  file->bytes_ = view.bytes;
  // Within one tick of the file system's clock, the file could change again and keep its time.
  static std::atomic<size_t> unsettled_files{0};
  file->identity_ = format_text("{}:{}", view.version, view.settled ? 0 : ++unsettled_files);
  if (copied) file->replace_by_copy(path);
  return file;
}

MappedFile::~MappedFile() {
  if (!copy_) os::unmap_file(bytes_);
}

/// Does not touch the mapping, which would kill the process if the file had shrunk meanwhile.
void MappedFile::replace_by_copy(const std::string& path) {
  std::shared_ptr<void> copy = allocate_pages(bytes_.size());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(os::open_file(path, "rb"), std::fclose);
  if (!file || std::fread(copy.get(), 1, bytes_.size(), file.get()) != bytes_.size() ||
      std::fgetc(file.get()) != EOF) {
    fail(ErrorCode::fail, "'{}' cannot be read, or changed while it was", path);
  }
  os::unmap_file(bytes_);
  bytes_ = {static_cast<const std::byte*>(copy.get()), bytes_.size()};
  copy_ = std::move(copy);
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty() || copy_) return;
  // A fault also maps the neighbouring pages, so release by whole blocks of that size.
  constexpr size_t block = 64 << 10;
  const auto offset = static_cast<size_t>(range.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const size_t end = std::min(bytes_.size(), (offset + range.size() + block - 1) / block * block);
  os::release_file_pages(bytes_.subspan(begin, end - begin));
}

}  // namespace lissom
