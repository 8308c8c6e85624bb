#include "base/atomic_file.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/check.h"

namespace lissom {

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      draft_path_(format_text("{}.{}-{}.part", path_, getpid(),
                              std::chrono::steady_clock::now().time_since_epoch().count())),
      draft_(std::fopen(draft_path_.c_str(), "wbx")) {
  require(draft_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (draft_) std::fclose(draft_);
  if (!draft_path_.empty()) std::remove(draft_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, draft_) == 1);
}

void AtomicFile::commit() {
  require(std::fflush(draft_) == 0 && fsync(fileno(draft_)) == 0);
  require(std::fclose(std::exchange(draft_, nullptr)) == 0);
  require(std::rename(draft_path_.c_str(), path_.c_str()) == 0);
  draft_path_.clear();
}

void AtomicFile::require(bool succeeded) const {
  if (succeeded) return;
  const char* reason = std::strerror(errno);
  fail(ErrorCode::fail, "cannot write '{}': {}", path_, reason);
}

}  // namespace lissom
