// Values as binding sees them: everything is known but their addresses and elements.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lissom/value.h"

namespace lissom {

/// A place in memory, which Run::data turns into a pointer. Buffer 0 gives the null pointer.
struct Ref {
  uint32_t buffer = 0;
  int64_t offset = 0;  // in bytes

  explicit operator bool() const { return buffer != 0; }
  bool operator==(const Ref&) const = default;
};

/// A strided view of a buffer. Strides are how Lissom expresses layout: a channels-last image keeps its
/// NCHW shape, and Transpose, Slice and Expand cost nothing until a kernel needs another arrangement.
///
/// The default Operand stands for an omitted input. Other kinds than tensors have only `kind` and `ref`.
struct Operand {
  Operand();
  Operand(const Operand&);
  Operand(Operand&&) noexcept;
  Operand& operator=(const Operand&);
  Operand& operator=(Operand&&) noexcept;
  ~Operand();

  /// A row-major tensor.
  Operand(ElementType element_type, Shape dimensions, Ref start);

  explicit operator bool() const { return static_cast<bool>(ref); }
  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }

  /// Whether the elements are in row-major order without gaps.
  bool contiguous() const;
  /// Whether they lie without gaps, with the axes in `order` (see dense_strides).
  bool dense(std::span<const int64_t> order) const;
  /// The axes from the outermost in memory to the innermost. Axes of size 1 or stride 0 keep their places.
  Shape axis_order() const;

  // Views. The arguments must be valid.

  /// Axis i of the result is axis `permutation[i]` of this.
  Operand transposed(std::span<const int64_t> permutation) const;
  /// `count` positions along an axis, from `start`. The step may be negative.
  Operand sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// One position along an axis, which is dropped.
  Operand selected(size_t axis, int64_t index) const;
  /// Broadcast to a shape, by numpy's rule.
  Operand expanded(const Shape& target) const;
  /// The same elements in row-major order under another shape, if strides can express that.
  std::optional<Operand> reshaped(const Shape& target) const;

  bool pending = false;  // a dynamic output not computed yet, of which only `ref` is known
  ValueKind kind = ValueKind::none;
  ElementType type = ElementType::undefined;
  Shape shape;
  Shape strides;  // in elements: may be zero or negative, and mean nothing where the size is 1
  Ref ref;        // of the element whose indices are all 0
};

/// Dense strides for a shape, with the axes lying in `order` (outermost first), or else row-major.
Shape dense_strides(const Shape& shape, std::span<const int64_t> order = {});

/// The axis order 0, 2, 3, ..., 1.
Shape channels_last_order(size_t rank);

}  // namespace lissom
