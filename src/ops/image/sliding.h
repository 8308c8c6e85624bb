// The attributes strides, dilations and pads, for operators that have no auto_pad.
#pragma once

#include "ops/core/inference.h"

namespace lissom {

struct Sliding {
  /// Throws unless the attributes are valid for this many spatial axes.
  Sliding(const Node& node, size_t axes);

  Dim padded(size_t axis, Dim size) const { return size + pads[axis] + pads[strides.size() + axis]; }
  /// How many places a kernel takes along an axis of the image. Throws if there is none.
  Dim places(size_t axis, Dim size, Dim kernel) const;

  Shape strides;
  Shape dilations;
  Shape pads;  // before each axis, then after each; negative ones crop
};

}  // namespace lissom
