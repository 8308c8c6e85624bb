// The arena that the environment makes for sessions to share.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "lissom/options.h"

/// Lissom plans a run's memory itself, so of an arena's settings only its limit has anything to steer.
struct OrtArenaCfg {
  /// Throws for a key that ONNX Runtime does not have.
  void set(std::string_view key, size_t value);

  size_t limit = 0;  // 0 for none
};

namespace lissom::ort {

/// Serves runs. Their working memory passes from session to session, so all together hold only as much as
/// the runs that overlap need. Weights stay outside, where sessions share them anyway.
std::shared_ptr<Allocator> make_shared_arena(const OrtArenaCfg& settings);

}  // namespace lissom::ort
