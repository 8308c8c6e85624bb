#include "ops/image/sliding.h"

#include <algorithm>

namespace lissom {
namespace {

/// The default is `least`, or 0 if that is negative.
Shape list_of(const Node& node, std::string_view attribute, size_t length, int64_t least) {
  Shape list = node.integers(attribute);
  if (list.empty()) return Shape(length, std::max<int64_t>(least, 0));
  check(list.size() == length, "{} {} must have {} numbers", attribute, list, length);
  for (const int64_t number : list)
    check(number >= least, "{} {} must be at least {}", attribute, list, least);
  return list;
}

}  // namespace

Sliding::Sliding(const Node& node, size_t axes)
    : strides(list_of(node, "strides", axes, 1)),
      dilations(list_of(node, "dilations", axes, 1)),
      pads(list_of(node, "pads", 2 * axes, -INT32_MAX)) {}

Dim Sliding::places(size_t axis, Dim size, Dim kernel) const {
  const Dim span = (kernel - 1) * dilations[axis] + 1, room = padded(axis, size);
  check(may_be_at_most(1, kernel) && may_be_at_most(0, size) && may_be_at_most(span, room),
        "a kernel of size {} does not fit a spatial axis of size {}", kernel, size);
  return (room - span) / strides[axis] + 1;
}

}  // namespace lissom
