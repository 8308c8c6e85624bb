#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "base/check.h"

namespace lissom {
namespace {

[[noreturn]] void fail_to_open(const std::string& path) {
  const int reason = errno;
  fail(reason == ENOENT || reason == ENOTDIR ? ErrorCode::no_such_file : ErrorCode::fail,
       "cannot open '{}': {}", path, std::strerror(reason));
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

/// The time of the last change, unlike that of the last write, cannot be set back by a copy.
std::string identity_of(const struct stat& status) {
#if defined(__APPLE__)
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  // Within one tick of the file system's clock, the file could change again and keep its time.
  const double age = static_cast<double>(now.tv_sec - changed.tv_sec) +
                     1e-9 * static_cast<double>(now.tv_nsec - changed.tv_nsec);
  const bool settled = age > (changed.tv_nsec == 0 ? 2 : 0.02);
  static std::atomic<size_t> unsettled_files{0};
  return format_text("{}:{}:{}:{}.{}:{}", status.st_dev, status.st_ino, status.st_size, changed.tv_sec,
                     changed.tv_nsec, settled ? 0 : ++unsettled_files);
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  check(path.find('\0') == std::string::npos, "the path '{}' goes on after a null character", path.c_str());
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (descriptor.number < 0 || fstat(descriptor.number, &status) != 0) fail_to_open(path);
  check(S_ISREG(status.st_mode), "cannot open '{}': it is {}", path,
        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  check(static_cast<uintmax_t>(status.st_size) <= PTRDIFF_MAX, "'{}' is too large for this system", path);

  auto file = std::make_shared<MappedFile>();
  file->identity_ = identity_of(status);
  if (const auto size = static_cast<size_t>(status.st_size)) {
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.number, 0);
    if (start == MAP_FAILED) fail_to_open(path);
    file->bytes_ = {static_cast<const std::byte*>(start), size};
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  // A fault also maps the neighbouring pages, so release by whole blocks of that size.
  constexpr size_t block = 64 << 10;
  const auto offset = static_cast<size_t>(range.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const size_t end = std::min(bytes_.size(), (offset + range.size() + block - 1) / block * block);
  madvise(const_cast<std::byte*>(bytes_.data()) + begin, end - begin, MADV_DONTNEED);
}

}  // namespace lissom
