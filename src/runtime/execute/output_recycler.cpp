#include "runtime/execute/output_recycler.h"

#include "base/memory/allocation.h"
#include "base/threads/mutex.h"

namespace lissom {

struct OutputRecycler::Spare {
  struct Block {
    std::shared_ptr<void> memory;
    size_t capacity = 0;
  };

  /// Any thread may free an output.
  Block exchange(Block given) {
    const std::lock_guard lock(mutex);
    std::swap(block, given);
    return given;
  }

  Mutex mutex;
  Block block;
};

/// Outputs of one size, such as a decoder's caches, change together. Freed one by one between the new
/// blocks, they would leave the heap full of holes.
void OutputRecycler::drop_spares(size_t capacity) {
  for (const std::shared_ptr<Spare>& spare : spares_) {
    Spare::Block block = spare ? spare->exchange({}) : Spare::Block();
    if (block.memory && block.capacity != capacity) spare->exchange(std::move(block));
  }
}

Tensor OutputRecycler::make(size_t output, ElementType type, const Shape& shape) {
  constexpr size_t worth_keeping = 8 << 10;
  const size_t bytes = byte_count(type, shape);
  if (bytes < worth_keeping || type == ElementType::string) return {type, shape};
  if (output >= spares_.size()) spares_.resize(output + 1);
  if (!spares_[output]) spares_[output] = std::make_shared<Spare>();

  Spare::Block block = spares_[output]->exchange({});
  if (block.capacity < bytes || block.capacity > bytes + bytes / 4) {
    // An output that has outgrown its block is likely a cache that will grow again.
    const size_t capacity = block.memory && block.capacity < bytes ? bytes + bytes / 8 : bytes;
    if (block.memory) drop_spares(block.capacity);
    block = {};
    block = {allocate(capacity), capacity};
  }
  void* const data = block.memory.get();
  const auto give_back = [spare = std::weak_ptr(spares_[output]), block = std::move(block)](const void*) {
    if (const std::shared_ptr<Spare> alive = spare.lock()) alive->exchange(block);
  };
  return Tensor::view(type, shape, data, std::shared_ptr<const void>(data, give_back));
}

}  // namespace lissom
