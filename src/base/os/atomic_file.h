#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace lissom {

/// A file that appears whole, at commit(), or not at all, with the permissions of any that it replaces.
/// Errors give the path and the system's reason.
class AtomicFile {
 public:
  /// If it replaces none, it has those of `companion`, if that exists.
  explicit AtomicFile(std::string path, const std::string& companion = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void require(bool succeeded) const;

  std::string path_;
  std::string draft_path_;  // empty once committed
  std::FILE* draft_;
};

}  // namespace lissom
