#include "graph/constant.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory/shared_blocks.h"
#include "base/text.h"

namespace lissom {
namespace {

std::span<const std::byte> element_bytes(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), tensor.byte_size()};
}

/// Tells a source from others, by its origin or else by its elements if they are few.
uint64_t fingerprint(const Constant* source) {
  if (!source) return 0;
  std::string_view text = source->origin;
  const LazyTensor& tensor = source->tensor;
  if (text.empty() && tensor.byte_size() < min_weight_bytes && tensor.type() != ElementType::string)
    text = {static_cast<const char*>(tensor.data()), tensor.byte_size()};
  return std::hash<std::string_view>()(text);
}

}  // namespace

std::shared_ptr<Constant> Constant::of(Tensor tensor) {
  auto constant = std::make_shared<Constant>();
  if (const auto& file = constant->file = MappedFile::of_owner(tensor.owner())) {
    const ptrdiff_t offset = static_cast<const std::byte*>(tensor.data()) - file->bytes().data();
    constant->origin = format_text("{}+{}:{}", file->version(), offset, tensor.byte_size());
  }
  constant->tensor = std::move(tensor);
  return constant;
}

std::shared_ptr<Constant> Constant::derived(LazyTensor tensor, std::string_view recipe,
                                            std::span<const Constant* const> sources) {
  const std::shared_ptr<Constant> constant = of(tensor.has_recipe() ? Tensor() : tensor.get());
  constant->tensor = std::move(tensor);
  const size_t bytes = constant->tensor.byte_size();
  const auto has_origin = [](const Constant* source) { return source && !source->origin.empty(); };
  // A view of a source in a file has its place there as its origin.
  if (constant->file || constant->tensor.type() == ElementType::string ||
      std::ranges::none_of(sources, has_origin))
    return constant;
  uint64_t hash = 0;
  for (const Constant* source : sources) hash = mix(hash, fingerprint(source));
  constant->origin = format_text("{}({}):{}", recipe, hash, bytes);
  return constant;
}

void Constant::align() {
  if (file && reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.type()) != 0) leave_file();
}

void Constant::keep() {
  if (file) {
    if (file->may_change()) leave_file();
    return;
  }
  Tensor own = tensor;
  stored = nullptr;
  if (!origin.empty() && own.owner()) {
    const auto is_equal = [&](const void* other) {
      return other == own.data() || std::memcmp(other, own.data(), own.byte_size()) == 0;
    };
    const std::shared_ptr<const void> shared =
        share_block(origin, is_equal, [&] { return std::shared_ptr<void>(own.owner(), own.data()); });
    own = Tensor::view(own.type(), own.shape(), shared.get(), shared);
  }
  tensor = std::move(own);
}

void Constant::drop() {
  tensor = Tensor::view(tensor.type(), tensor.shape(), nullptr);
  file = nullptr;
  stored = nullptr;
  origin.clear();
}

void Constant::release_pages() const {
  if (file) file->release(element_bytes(tensor));
  if (stored) stored->release_pages();
}

void Constant::leave_file() {
  const std::shared_ptr<const void> copy = file->shared_copy(element_bytes(tensor), origin);
  tensor = Tensor::view(tensor.type(), tensor.shape(), copy.get(), copy);
  file = nullptr;
}

}  // namespace lissom
