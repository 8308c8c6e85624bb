// Memory that was filled from a file, and that all sessions of the process share while any uses it.
#pragma once

#include <memory>
#include <string>

#include "base/function.h"

namespace lissom {

/// The block under `key` if there is one that `is_current`, or else a new one from `make`, which takes its
/// place. A key cannot prove that a block is current: a file can change and keep its size and its times,
/// as when it is written through a mapping, or twice within a tick of the file system's clock.
/// A session with an allocator shares nothing, since the allocator need not outlive other sessions.
std::shared_ptr<const void> share_block(const std::string& key, FunctionRef<bool(const void*)> is_current,
                                        FunctionRef<std::shared_ptr<void>()> make);

}  // namespace lissom
