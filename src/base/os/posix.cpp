// Linux, Android, macOS and iOS.
#if !defined(_WIN32)

// Without this, a 32-bit program cannot even look at a file whose inode has a large number.
#if !defined(_FILE_OFFSET_BITS)
#define _FILE_OFFSET_BITS 64  // NOLINT(bugprone-reserved-identifier)
#endif

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__linux__)
#include <sys/xattr.h>
#endif

#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/check.h"
#include "base/os/os.h"

namespace lissom::os {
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
FileView describe(const struct stat& status) {
#if defined(__APPLE__)
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return {.version = format_text("{}:{}:{}:{}.{}", status.st_dev, status.st_ino, status.st_size,
                                 changed.tv_sec, changed.tv_nsec)};
}

/// A list that the file inherited from its folder goes, if the other has none.
bool copy_access_list([[maybe_unused]] const std::string& from, [[maybe_unused]] int file) {
#if defined(__linux__)
  const char* const name = "system.posix_acl_access";
  std::string list(64 << 10, '\0');  // the most that Linux stores
  const ssize_t size = getxattr(from.c_str(), name, list.data(), list.size());
  if (size > 0) return fsetxattr(file, name, list.data(), static_cast<size_t>(size), 0) == 0;
  fremovexattr(file, name);
#endif
  return true;
}

/// Where a group's rights cannot stay with that group, nobody gets them.
bool adopt_permissions(int file, const std::string& from, const struct stat& wanted) {
  const bool same_group = fchown(file, wanted.st_uid, wanted.st_gid) == 0 ||
                          fchown(file, static_cast<uid_t>(-1), wanted.st_gid) == 0;
  const mode_t mode = wanted.st_mode & (same_group && copy_access_list(from, file) ? 0777 : 0707);
  // A file system without modes, such as FAT, refuses any, and has given both files the same.
  struct stat own{};
  return fchmod(file, mode) == 0 || (fstat(file, &own) == 0 && (own.st_mode & ~wanted.st_mode & 0777) == 0);
}

#if defined(__APPLE__)
bool system_flag(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
}
#endif

}  // namespace

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string resolved_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> target(realpath(path.c_str(), nullptr), std::free);
  return target ? target.get() : "";
}

std::FILE* open_file(const std::string& path, const char* mode) { return std::fopen(path.c_str(), mode); }

std::string read_system_file(const std::string& path) {
  const Descriptor descriptor{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  char piece[4096];
  for (ssize_t count; (count = read(descriptor.number, piece, sizeof piece)) > 0;)
    text.append(piece, static_cast<size_t>(count));
  return text;
}

std::FILE* create_replacement(const std::string& path, const std::string& replaced) {
  struct stat old{};
  const bool replaces = stat(replaced.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    errno = S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    return nullptr;
  }
  Descriptor descriptor{open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666)};
  if (descriptor.number < 0) return nullptr;
  const bool permitted = !replaces || adopt_permissions(descriptor.number, replaced, old);
  std::FILE* file = permitted ? fdopen(descriptor.number, "wb") : nullptr;
  if (file) {
    descriptor.number = -1;
  } else {
    remove_file(path);
  }
  return file;
}

bool copy_permissions(const std::string& from, const std::string& to) {
  const Descriptor descriptor{open(to.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK)};
  struct stat wanted{};
  return descriptor.number >= 0 && stat(from.c_str(), &wanted) == 0 &&
         adopt_permissions(descriptor.number, from, wanted);
}

bool sync_file(std::FILE* file) { return std::fflush(file) == 0 && fsync(fileno(file)) == 0; }

bool replace_file(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

void remove_file(const std::string& path) { std::remove(path.c_str()); }

FileView map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor descriptor{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (descriptor.number < 0 || fstat(descriptor.number, &status) != 0) fail_to_open(path);
  check(S_ISREG(status.st_mode), "cannot open '{}': it is {}", path,
        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  check(static_cast<uintmax_t>(status.st_size) <= PTRDIFF_MAX, "'{}' is too large for this system", path);

  FileView view = describe(status);
  if (const auto size = static_cast<size_t>(status.st_size)) {
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.number, 0);
    if (start == MAP_FAILED) fail_to_open(path);
    view.bytes = {static_cast<const std::byte*>(start), size};
  }
  return view;
}

void unmap_file(std::span<const std::byte> bytes) {
  if (!bytes.empty()) munmap(const_cast<std::byte*>(bytes.data()), bytes.size());
}

void release_file_pages(std::span<const std::byte> range) {
  madvise(const_cast<std::byte*>(range.data()), range.size(), MADV_DONTNEED);
}

void* map_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(ErrorCode::fail, "cannot load the library '{}': {}", path, std::string_view(dlerror()));
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library ? library : RTLD_DEFAULT, name); }

void stay_loaded() {
  // An ELF library is marked so when it is linked.
#if defined(__APPLE__)
  Dl_info image{};
  if (dladdr(reinterpret_cast<void*>(&stay_loaded), &image)) {
    dlopen(image.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD | RTLD_NODELETE);
  }
#endif
}

int process_id() { return getpid(); }

int64_t coarse_milliseconds() {
  timespec now{};
#if defined(CLOCK_MONOTONIC_COARSE)
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1'000'000;
}

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return local;
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

bool has_arm_dot_product() {
#if defined(__APPLE__) && defined(__aarch64__)
  // macOS 11 does not know the first name. It has the second, of a feature that came with it in Apple's CPUs.
  return system_flag("hw.optional.arm.FEAT_DotProd") || system_flag("hw.optional.armv8_2_fhm");
#elif defined(__linux__) && defined(__aarch64__)
  constexpr unsigned long asimd_dot_product = 1 << 20;
  return (getauxval(AT_HWCAP) & asimd_dot_product) != 0;
#else
  return false;
#endif
}

bool has_arm_int8_matrices() {
#if defined(__APPLE__) && defined(__aarch64__)
  return system_flag("hw.optional.arm.FEAT_I8MM");
#elif defined(__linux__) && defined(__aarch64__)
  constexpr unsigned long second_capabilities = 26, i8mm = 1 << 13;  // glibc 2.17 has no AT_HWCAP2
  return (getauxval(second_capabilities) & i8mm) != 0;
#else
  return false;
#endif
}

bool saves_avx512_on_demand() {
#if defined(__APPLE__)
  // Before macOS 12.2, which is Darwin 21.3, a signal could corrupt the mask registers.
  char release[32] = "";
  size_t size = sizeof release - 1;
  int major = 0, minor = 0;
  sysctlbyname("kern.osrelease", release, &size, nullptr, 0);
  std::sscanf(release, "%d.%d", &major, &minor);
  return 100 * major + minor >= 2103 && system_flag("hw.optional.avx512f");
#else
  return false;
#endif
}

}  // namespace lissom::os

#endif
