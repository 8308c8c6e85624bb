#include "base/os/atomic_file.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/os/os.h"

namespace lissom {
namespace {

std::FILE* open_placeholder(const std::string& path) {
  std::FILE* file = os::open_file(path, "r+b");
  if (!file || (std::fseek(file, 0, SEEK_END) == 0 && std::ftell(file) == 0)) return file;
  std::fclose(file);
  return nullptr;
}

}  // namespace

AtomicFile::AtomicFile(std::string path, const std::string& companion) : path_(std::move(path)) {
  if (companion.empty()) {
    if ((draft_ = open_placeholder(path_))) return;
    target_ = os::resolved_path(path_);
  }
  if (target_.empty()) target_ = path_;
  // The target's own name may already be as long as names can be.
  static std::atomic<int> drafts = 0;
  const std::string folder = target_.substr(0, target_.find_last_of(os::path_separators) + 1);
  draft_path_ = format_text("{}.{}-{}-{}.part", folder, os::process_id(), drafts++,
                            std::chrono::steady_clock::now().time_since_epoch().count());
  draft_ =
      os::create_replacement(draft_path_, companion.empty() || os::exists(target_) ? target_ : companion);
  require(draft_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (draft_) std::fclose(draft_);
  if (is_committed_) return;
  if (!draft_path_.empty()) {
    os::remove_file(draft_path_);
  } else if (std::FILE* emptied = os::open_file(path_, "wb")) {
    std::fclose(emptied);
  }
}

void AtomicFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, draft_) == 1);
}

void AtomicFile::commit() {
  require(os::sync_file(draft_));
  require(std::fclose(std::exchange(draft_, nullptr)) == 0);
  require(draft_path_.empty() || os::replace_file(draft_path_, target_));
  is_committed_ = true;
}

void AtomicFile::require(bool succeeded) const {
  if (succeeded) return;
  const char* reason = std::strerror(errno);
  fail(ErrorCode::fail, "cannot write '{}': {}", path_, reason);
}

}  // namespace lissom
