#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace lissom {

/// A file's bytes, mapped read-only or else copied.
class MappedFile {
 public:
  /// Follows symbolic links. Throws `no_such_file`, or an error that gives the system's reason.
  static std::shared_ptr<const MappedFile> open(const std::string& path, bool copied = false);

  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  bool is_copy() const { return copy_ != nullptr; }

  /// Equal for two mappings only if they show the same version of the same file.
  const std::string& identity() const { return identity_; }

  /// Lets the system take back the pages around `range`. They return from the file when next read.
  void release(std::span<const std::byte> range) const;

 private:
  void replace_by_copy(const std::string& path);

  std::span<const std::byte> bytes_;
  std::shared_ptr<void> copy_;
  std::string identity_;
};

}  // namespace lissom
