#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace lissom {

/// A file's bytes, mapped read-only.
class MappedFile {
 public:
  /// Follows symbolic links. Throws `no_such_file`, or an error that gives the system's reason.
  static std::shared_ptr<const MappedFile> open(const std::string& path, bool may_change = true);
  /// The file that a tensor's owner is, or null if it is something else.
  static std::shared_ptr<const MappedFile> of_owner(const std::shared_ptr<const void>& owner);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Whether the file may be rewritten once it is loaded, so that a session must not go on reading it.
  bool may_change() const { return may_change_; }

  /// Equal for mappings of the same version of the same file, as far as the file system tells.
  const std::string& version() const { return version_; }

  /// Lets the system take back the pages around `range`. They return from the file when next read.
  void release(std::span<const std::byte> range) const;

  /// A copy of `range` in aligned memory, which is shared with all that have copied the same bytes under
  /// the same key. The file's pages are released on the way.
  std::shared_ptr<const void> shared_copy(std::span<const std::byte> range, const std::string& key) const;

 private:
  struct Unmap {
    void operator()(const MappedFile* file) const;
  };

  explicit MappedFile(bool may_change) : may_change_(may_change) {}

  std::span<const std::byte> bytes_;
  std::string version_;
  bool may_change_;
};

}  // namespace lissom
