#include "ops/core/operand.h"

#include <algorithm>
#include <cstdlib>

namespace lissom {

Operand::Operand() = default;
Operand::Operand(const Operand&) = default;
Operand::Operand(Operand&&) noexcept = default;
Operand& Operand::operator=(const Operand&) = default;
Operand& Operand::operator=(Operand&&) noexcept = default;
Operand::~Operand() = default;

Operand::Operand(ElementType element_type, Shape dimensions, Ref start)
    : kind(ValueKind::tensor),
      type(element_type),
      shape(std::move(dimensions)),
      strides(dense_strides(shape)),
      ref(start) {}

bool Operand::dense(std::span<const int64_t> order) const {
  if (std::ranges::find(shape, 0) != shape.end()) return true;
  int64_t expected = 1;
  for (size_t i = rank(); i-- > 0;) {
    const size_t axis = order.empty() ? i : order[i];
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool Operand::contiguous() const { return dense({}); }

Shape Operand::axis_order() const {
  Shape order(rank());
  for (size_t i = 0; i < rank(); ++i) order[i] = static_cast<int64_t>(i);
  const auto placed = [&](size_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  // A stable insertion sort over the positions of the axes that have a place in memory.
  for (size_t i = 1; i < rank(); ++i) {
    if (!placed(i)) continue;
    size_t at = i;
    for (size_t before = i; before-- > 0;) {
      if (!placed(before)) continue;
      if (std::abs(strides[order[before]]) >= std::abs(strides[order[at]])) break;
      std::swap(order[before], order[at]);
      at = before;
    }
  }
  return order;
}

Operand Operand::transposed(std::span<const int64_t> permutation) const {
  Operand view = *this;
  for (size_t i = 0; i < rank(); ++i) {
    view.shape[i] = shape[permutation[i]];
    view.strides[i] = strides[permutation[i]];
  }
  return view;
}

Operand Operand::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  Operand view = *this;
  view.shape[axis] = count;
  if (count > 0) view.ref.offset += start * strides[axis] * static_cast<int64_t>(size_of(type));
  if (count > 1) view.strides[axis] *= step;
  return view;
}

Operand Operand::selected(size_t axis, int64_t index) const {
  Operand view = sliced(axis, index, 1);
  view.shape.erase(axis);
  view.strides.erase(axis);
  return view;
}

Operand Operand::expanded(const Shape& target) const {
  Operand view = *this;
  view.shape = target;
  view.strides = Shape(target.size(), 0);
  const size_t added = target.size() - rank();
  for (size_t i = 0; i < rank(); ++i) {
    if (shape[i] == target[added + i]) view.strides[added + i] = strides[i];
  }
  return view;
}

std::optional<Operand> Operand::reshaped(const Shape& target) const {
  Operand view(type, target, ref);
  if (contiguous()) return view;
  // From the innermost axis out, take each run of axes that is evenly spaced in memory, and share it out
  // among the target's axes. A target axis that would straddle two runs has no stride.
  size_t source = rank();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    if (left == 1 && target[axis] != 1) {
      for (; source > 0; --source) {
        if (shape[source - 1] == 1) continue;
        if (left == 1) stride = strides[source - 1];
        if (strides[source - 1] != stride * left) break;
        left *= shape[source - 1];
      }
    }
    if (left % target[axis] != 0) return std::nullopt;
    view.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return view;
}

Shape dense_strides(const Shape& shape, std::span<const int64_t> order) {
  element_count(shape);  // throws before the strides could overflow
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const size_t axis = order.empty() ? i : order[i];
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape channels_last_order(size_t rank) {
  Shape order;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (axis != 1) order.push_back(static_cast<int64_t>(axis));
  }
  if (rank > 1) order.push_back(1);
  return order;
}

}  // namespace lissom
