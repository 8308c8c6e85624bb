#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace lissom {

/// A file that appears whole, at commit(), or not at all. Errors give the path and the system's reason.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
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
