#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace lissom {

/// A file that appears whole, at commit(), or not at all, with the permissions of any that it replaces.
/// Errors give the path and the system's reason.
///
/// An empty file is a placeholder that its maker may hold open, as with a temporary file. It has nothing to
/// lose, so it is written in place, and emptied again after a failure.
class AtomicFile {
 public:
  /// A link at `path` is followed, unless the name is made from that of a `companion`. A new file has the
  /// companion's permissions, if that exists.
  explicit AtomicFile(std::string path, const std::string& companion = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void require(bool succeeded) const;

  std::string path_;
  std::string target_;
  std::string draft_path_;  // empty for a placeholder
  std::FILE* draft_ = nullptr;
  bool is_committed_ = false;
};

}  // namespace lissom
