#include "base/os/atomic_file.h"

#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/os/os.h"

namespace lissom {

AtomicFile::AtomicFile(std::string path, const std::string& companion)
    : path_(std::move(path)),
      draft_path_(format_text("{}.{}-{}.part", path_, os::process_id(),
                              std::chrono::steady_clock::now().time_since_epoch().count())),
      draft_(
          os::create_replacement(draft_path_, companion.empty() || os::exists(path_) ? path_ : companion)) {
  require(draft_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (draft_) std::fclose(draft_);
  if (!draft_path_.empty()) os::remove_file(draft_path_);
}

void AtomicFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, draft_) == 1);
}

void AtomicFile::commit() {
  require(os::sync_file(draft_));
  require(std::fclose(std::exchange(draft_, nullptr)) == 0);
  require(os::replace_file(draft_path_, path_));
  draft_path_.clear();
}

void AtomicFile::require(bool succeeded) const {
  if (succeeded) return;
  const char* reason = std::strerror(errno);
  fail(ErrorCode::fail, "cannot write '{}': {}", path_, reason);
}

}  // namespace lissom
