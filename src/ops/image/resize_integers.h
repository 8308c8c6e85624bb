// Interpolating integers, where the last bit of the arithmetic can decide the result. It is ONNX Runtime's.
#pragma once

#include <span>
#include <vector>

#include "ops/image/resize_axis.h"

namespace lissom {

/// Writes the output of a linear resize without antialiasing, and returns it. Returns nothing for the
/// types and axes that ONNX Runtime does not resize.
Operand resize_multilinear(Binding& op, std::span<const ResizeAxis> axes, const ResizeSettings& settings);

/// As ResizeAxis::taps, for a cubic or antialiasing filter. Fixed weights have 22 bits, as in Pillow.
std::vector<Sample> filter_taps(const ResizeAxis& axis, const ResizeSettings& settings, int64_t stride,
                                bool has_fixed_weights);

/// A Blend of f32 that rounds each product, and adds them one by one.
void blend_in_order(void* target, const void* source, const Sample* taps, int64_t count, int64_t taps_each,
                    int64_t width);

enum class IntegerRounding { towards_zero, half_up, half_away };

/// Takes each of an image's floats to a value of an integer type, in place.
void emit_rounding(Binding& op, const Operand& image, ElementType type, IntegerRounding rounding);

}  // namespace lissom
