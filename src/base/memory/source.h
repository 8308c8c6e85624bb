// Where a session's memory comes from, and what it counts against.
#pragma once

#include <memory>

#include "base/memory/limit.h"
#include "lissom/options.h"

namespace lissom {

struct MemorySource {
  /// While it lives, its thread allocates from a source, which must outlive it.
  class Scope {
   public:
    explicit Scope(const MemorySource& source);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const MemorySource* outer_;
  };

  /// The thread's source, or null for the heap without a limit.
  static const MemorySource* current();
  /// The allocator of the thread's source, or null.
  static Allocator* current_allocator() { return current() ? current()->allocator.get() : nullptr; }

  // Either may be null.
  std::shared_ptr<MemoryLimit> limit;
  std::shared_ptr<Allocator> allocator;
};

}  // namespace lissom
