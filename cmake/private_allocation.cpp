// For macOS binaries that zig links. Its C++ library exports these operators as weak symbols, through which
// the loader would give Lissom's to a whole program, and its linker cannot hide a symbol. With every form
// defined here, and hidden, that part of the library is not linked.
#include <algorithm>
#include <cstdlib>
#include <new>

using std::align_val_t;
using std::nothrow_t;

namespace {

void* or_throw(void* block) { return block ? block : throw std::bad_alloc(); }

}  // namespace

void* operator new(size_t size, const nothrow_t&) noexcept { return std::malloc(size ? size : 1); }

void* operator new(size_t size, align_val_t alignment, const nothrow_t&) noexcept {
  void* block = nullptr;
  const size_t multiple = std::max(static_cast<size_t>(alignment), sizeof(void*));
  return posix_memalign(&block, multiple, size ? size : 1) == 0 ? block : nullptr;
}

void* operator new[](size_t size, const nothrow_t& tag) noexcept { return operator new(size, tag); }
void* operator new[](size_t size, align_val_t alignment, const nothrow_t& tag) noexcept {
  return operator new(size, alignment, tag);
}

#define LISSOM_DEFINE_ALLOCATION(NEW, DELETE)                                            \
  void* operator NEW(size_t size) { return or_throw(operator new(size, std::nothrow)); } \
  void* operator NEW(size_t size, align_val_t alignment) {                               \
    return or_throw(operator new(size, alignment, std::nothrow));                        \
  }                                                                                      \
  void operator DELETE(void* block) noexcept { std::free(block); }                       \
  void operator DELETE(void* block, size_t) noexcept { std::free(block); }               \
  void operator DELETE(void* block, align_val_t) noexcept { std::free(block); }          \
  void operator DELETE(void* block, size_t, align_val_t) noexcept { std::free(block); }  \
  void operator DELETE(void* block, const nothrow_t&) noexcept { std::free(block); }     \
  void operator DELETE(void* block, align_val_t, const nothrow_t&) noexcept { std::free(block); }

LISSOM_DEFINE_ALLOCATION(new, delete)
LISSOM_DEFINE_ALLOCATION(new[], delete[])
