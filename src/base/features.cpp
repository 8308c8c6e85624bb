#include "base/features.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/check.h"
#include "base/threads/mutex.h"

namespace lissom {
namespace {

struct Recordings {
  Mutex mutex;
  std::vector<Names*> sets;
};

Recordings& recordings() {
  static auto* all = new Recordings;
  return *all;
}

void record_use(std::string_view name) {
  const std::lock_guard lock(recordings().mutex);
  for (Names* uses : recordings().sets) uses->emplace(name);
}

/// Null while nothing records, so that a program without a Recording holds none of its code.
std::atomic<void (*)(std::string_view)> use_recorder = nullptr;

}  // namespace

std::string shell_word(std::string_view path) {
  std::string word = path.starts_with('-') ? "'./" : "'";
  for (const char letter : path) word += letter == '\'' ? "'\\''" : std::string_view(&letter, 1);
  return word + '\'';
}

std::string slim_advice(std::string_view model_path) {
  return format_text("To add what the model needs, run: {} {}", slim_command(),
                     model_path.empty() ? "MODEL" : shell_word(model_path));
}

void fail_without(std::string_view feature) {
  fail(ErrorCode::not_implemented,
       "this slim build of Lissom lacks the feature {}. To add it, run: {} --with {}", feature,
       slim_command(), feature);
}

void note_use(std::string_view name) {
  if (const auto record = use_recorder.load(std::memory_order_relaxed)) record(name);
}

Recording::Recording(Names& uses) : uses_(uses) {
  const std::lock_guard lock(recordings().mutex);
  recordings().sets.push_back(&uses_);
  use_recorder = record_use;
}

Recording::~Recording() {
  const std::lock_guard lock(recordings().mutex);
  std::erase(recordings().sets, &uses_);
  if (recordings().sets.empty()) use_recorder = nullptr;
}

}  // namespace lissom
