// Random numbers and tensors, with many of those that lie on a boundary.
#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "base/types/element_traits.h"
#include "lissom/tensor.h"

namespace lissom::fuzz {

class OddValues {
 public:
  explicit OddValues(uint32_t seed) : random_(seed) {}

  size_t below(size_t count) { return count ? random_() % count : 0; }
  bool one_in(size_t count) { return below(count) == 0; }
  /// An element of a list that is not empty.
  template <class List>
  auto& among(List& list) {
    return list[below(std::size(list))];
  }

  int64_t integer(int64_t near = 0);
  float real();
  std::string text();
  ElementType type();
  /// The shape with one axis changed, added or removed.
  Shape shape(Shape near);

  /// Small numbers, or short texts.
  Tensor tensor(ElementType type, const Shape& shape);
  /// A copy with one element replaced.
  Tensor with_odd_element(const Tensor& source);

 private:
  int64_t size(int64_t near);

  std::minstd_rand random_;
};

/// The tensor's elements over and over, or zeros if it has none. Throws if the shape is too large to fuzz.
Tensor repeated(const Tensor& source, const Shape& shape);

}  // namespace lissom::fuzz
