// The tensors that a model fixes: where their elements lie, and where they came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/memory/mapped_file.h"
#include "graph/lazy_tensor.h"

namespace lissom {

/// A constant of this size is a weight: it stays in its file while the model loads, and sessions share it.
/// A smaller one is copied, so that operators can read it in place.
inline constexpr size_t min_weight_bytes = 16 << 10;

/// Where an initializer's elements lie outside the model.
struct ExternalRange {
  std::string location;  // of the file, relative to the model's folder
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct Constant {
  static std::shared_ptr<Constant> of(Tensor tensor);
  /// A constant that is computed from others, some of which may be null. It has an origin if one of them has.
  /// `recipe` should name all else on which the result depends.
  static std::shared_ptr<Constant> derived(LazyTensor tensor, std::string_view recipe,
                                           std::span<const Constant* const> sources);

  /// Copies the elements out of the file if they are not aligned there.
  void align();
  /// For elements that will be read after loading: copies them out of a file that may change, or computes
  /// them. Sessions that keep equal elements of one origin share them.
  void keep();
  /// For elements that nothing will read again. The type and the shape stay.
  void drop();
  /// Lets the system take back the elements if they lie in a file. They return when next read.
  void release_pages() const;

  /// If mapped, its elements may be unaligned. They are null once dropped.
  LazyTensor tensor;
  /// The file that the elements lie in, if they are mapped.
  std::shared_ptr<const MappedFile> file;
  /// For a weight of 2- or 4-bit elements: its bytes as the file packs them, until it is kept or dropped.
  /// `tensor` unpacks them to a byte each, if anything reads it.
  std::shared_ptr<const Constant> stored;
  /// Names the place in a file that the elements came from and what was done to them, or is empty. Sessions
  /// look for each other's weights by this, and compare them before they share.
  std::string origin;
  /// Where its model says that the elements lie, if they were read from an external data file.
  std::shared_ptr<const ExternalRange> external;

 private:
  void leave_file();
};

}  // namespace lissom
