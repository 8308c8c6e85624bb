// What the operators that read by index share. Indices are int64 here; a negative one counts from the end.
#pragma once

#include <vector>

#include "kernels/copy/indexed_copy.h"
#include "ops/core/binding.h"

namespace lissom {

/// The position that an index stands for. Throws if it is out of range.
int64_t checked_index(int64_t index, int64_t extent);

/// As gather_items, but throws if an index is out of range.
void gather_checked(std::byte* list, const std::byte* array, const int64_t* indices, int64_t count,
                    const Lookup& lookup);

/// The shape [outer, size of the axis, inner] that a shape has around one of its axes.
Shape around_axis(const Shape& shape, size_t axis);

/// Emits the step that fills a dense [outer, count, inner] from `source`, which is [outer, extent, inner]
/// with any strides, by `count` dense indices.
void emit_gather(Binding& op, Ref target, Operand source, Ref indices, int64_t count);

/// Gathers along an axis now, for a step with a dynamic output. The result owns its elements.
Tensor gathered(const Tensor& source, size_t axis, std::span<const int64_t> indices);

/// The positions of the bytes that are not 0.
std::vector<int64_t> set_positions(const uint8_t* flags, int64_t count);

/// Where the element with a row-major position lies in an operand, in elements, counting only the axes
/// that `shape` has: it may be smaller than the operand's own.
int64_t offset_of(int64_t position, std::span<const int64_t> shape, std::span<const int64_t> strides);

/// Turns each tuple in the last axis of `indices` into the row-major position of a slice of `shape`.
/// The first `batch_rank` axes of both run in step, and the tuples index the following ones.
Operand slice_positions(Binding& op, const Operand& indices, const Shape& shape, size_t batch_rank);

/// The shape rule that GatherElements and ScatterElements share. Returns the axis.
size_t check_element_indices(const Inference& op);

}  // namespace lissom
